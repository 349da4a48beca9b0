"""The text of ``pprof -raw``, which spells out a whole profile."""

import re
from typing import Any

from hotlens.formats.pprof.schema import new_profile
from hotlens.model.problems import HotlensError

_SECTIONS = re.compile(r"(?s)^Samples:\s*\n([^\n]*)\n(.*?)^Locations\b(.*?)^Mappings\b(.*)", re.M)
_LABEL = re.compile(r"([^\s:][^:]*):\[([^]\s]*)[^]]*\] ?")
_LOCATION = re.compile(r" *(\d{1,18}): 0x([0-9a-f]{1,16})(?: M=(\d{1,18}))?(?: \[F\])? ?(.*)")
_LINE = re.compile(r" *(.*?) (\S*?|/.+?):(\d{1,9})(?::\d+)? s=(\d{1,9})(?:\(.*\))?")
_HEX = "0x([0-9a-f]{1,16})"
_MAPPING = re.compile(
    rf"(\d{{1,18}}): {_HEX}/{_HEX}/{_HEX} (.*?)(?: ([0-9a-f]{{8,}}))? *(?:\[[A-Z]{{2}}\])*"
)


def parse(text: str) -> Any:
    sections = _SECTIONS.search(text)
    if not sections:
        raise HotlensError("it is cut; copy the file again")
    types, samples, locations, mappings = (
        [row.rstrip()[: 1 << 16] for row in part.split("\n")] for part in sections.groups()
    )
    profile, strings = new_profile(), {"": 0}

    def index(string: str | None) -> int:
        return strings.setdefault(string or "", len(strings))

    for name, _, unit in (each.partition("/") for each in types[0].split()):
        profile.sample_types.add(type=index(name), unit=index(unit.removesuffix("[dflt]")))
        if unit.endswith("[dflt]"):
            profile.default_sample_type = index(name)
    for row in filter(None, samples):
        values, _, stack = row.partition(":")
        if re.fullmatch(r"[- \d]+", values) and re.fullmatch(r"[ \d]*", stack):
            profile.samples.add(
                values=map(int, values.split()), location_ids=map(int, stack.split())
            )
        elif profile.samples and row.startswith(" " * 16):
            for key, value in _LABEL.findall(row[:4096]):
                profile.samples[-1].labels.add(key=index(key), text=index(value))
        else:
            profile.samples.add()  # It is reported as unreadable.
    for row in locations:
        if place := _LOCATION.fullmatch(row):
            numbers = {"id": int(place[1]), "mapping_id": int(place[3] or 0)}
            profile.locations.add(address=int(place[2], 16), **numbers)
        if profile.locations and (line := _LINE.fullmatch((place[4] if place else row)[:4096])):
            id, names = (
                len(profile.functions) + 1,
                {"name": index(line[1]), "filename": index(line[2])},
            )
            profile.functions.add(id=id, start_line=int(line[4]), **names)
            profile.locations[-1].lines.add(function_id=id, line=int(line[3]))
    for found in filter(None, (_MAPPING.fullmatch(row[:4096]) for row in mappings)):
        profile.mappings.add(
            id=int(found[1]),
            memory_start=int(found[2], 16),
            file_offset=int(found[4], 16),
            filename=index(found[5]),
            build_id=index(found[6]),
        )
    profile.strings.extend(string.encode() for string in strings)
    return profile
