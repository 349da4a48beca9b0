"""Spans as Trace Event JSON, for Perfetto."""

import json
from collections.abc import Iterator

from hotlens.model.problems import HotlensError
from hotlens.model.timeline import Timeline, with_point


def trace_lines(timeline: Timeline) -> Iterator[str]:
    """Times count from the start of the trace, so that a reader's floats keep the nanoseconds."""
    spans, origin = timeline.spans, timeline.origin
    if spans.unit != "ns":
        raise HotlensError("its clock counts cycles, and Chrome's format has only time; use paje")
    yield f'{{"displayTimeUnit":"ns","baseTimeNanoseconds":{origin},"traceEvents":[\n'
    yield '{"ph":"M","pid":1,"name":"process_name","args":{"name":"tasks"}}'
    for thread, name in timeline.threads.items():
        event = {"ph": "M", "pid": 1, "tid": thread, "name": "thread_name", "args": {"name": name}}
        yield ",\n" + json.dumps(event)
    heads = [json.dumps(site.function) for site in timeline.sites]
    places = [
        [f'"file":{json.dumps(line.file)},"line":{line.line}' for line in site.lines[:1]]
        for site in timeline.sites
    ]
    keys = list(map(json.dumps, spans.counters))
    columns = spans.frame, spans.thread, spans.start, spans.end, *spans.counters.values()
    for frame, thread, start, end, *counts in timeline.each(*columns):
        args = ",".join(places[frame] + [f"{k}:{n}" for k, n in zip(keys, counts, strict=True)])
        yield (
            f',\n{{"ph":"X","pid":1,"tid":{thread},"ts":{with_point(start - origin, 3)},'
            f'"dur":{with_point(end - start, 3)},"name":{heads[frame]},"args":{{{args}}}}}'
        )
    yield from _flows(timeline)
    yield "\n]}\n"


def _flows(timeline: Timeline) -> Iterator[str]:
    """Draw the dependences. An arrow's ends bind to the spans that start at their times."""
    spans, rows = timeline.spans, set(timeline.rows.tolist())
    for id, edge in enumerate(() if spans.edges is None else spans.edges.T.tolist()):
        if rows.issuperset(edge):
            for row, phase in zip(edge, ('"s"', '"f","bp":"e"'), strict=True):
                time = with_point(int(spans.start[row]) - timeline.origin, 3)
                yield (
                    f',\n{{"ph":{phase},"pid":1,"tid":{spans.thread[row]},"ts":{time},'
                    f'"cat":"depend","name":"depend","id":{id}}}'
                )
