"""Version 1 had one type for all spans, and its metrics had no roles."""

from typing import Any

from msgspec import Raw, msgpack

from hotlens.formats.pack import Header
from hotlens.model.metrics import AFDO, EXECUTED

_TYPES = {"tasks": "Tasks", "calls": "TracedCalls"}


def upgraded(body: bytes, header: Header) -> bytes:
    """Spell the facts as version 2 does. Their columns follow unchanged."""
    facts: dict[str, Any] = msgpack.decode(body, type=dict[str, Raw])
    if spans := "spans" in facts and msgpack.decode(facts["spans"], type=dict[str, Any] | None):
        kind = _TYPES.get(str(spans.get("meaning")), "TimedCalls")
        renamed = {"launcher": spans.get("parent")} if kind == "TracedCalls" else {}
        facts["spans"] = spans | renamed | {"type": kind}
    if "samples" in facts:
        metric = EXECUTED if "gpu" in facts else AFDO
        facts["samples"] = msgpack.decode(facts["samples"], type=list[dict[str, Raw]])
        for samples in facts["samples"]:
            samples["weights"] = msgpack.decode(
                samples.get("weights", b""), type=list[dict[str, Any]]
            )
            for weights in samples["weights"]:
                if weights.get("metric") == [metric.name, metric.unit]:
                    weights["metric"] = metric
    facts["is_listing"] = header.format == "sass"
    return msgpack.encode(facts)
