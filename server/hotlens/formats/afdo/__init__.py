"""Sample profiles for feedback-directed optimisation, LLVM's and GCC's, and bisections of them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.formats._input import read_head
from hotlens.formats._json import json_part
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.formats.afdo.profile import Profile
    from hotlens.model.facts import Facts

#: In LLVM's binary encodings this follows one byte that tells them apart.
LLVM_MAGIC = bytes.fromhex("d0b1f4c994a853")
_GCOV_NAMES_TAG = b"\0\0\0\xaa"
_INSTRUMENTED = (b"\xfflprofi\x81", b"\x81rforpl\xff")
_TEXT = r"(?m)^[^\s#].*:\d+:\d+[ \t]*\n(?:[ \t]*(?:#.*)?\n)*[ \t](?:\d+(?:\.\d+)?: +\S|![A-Z])"


def read_profile(path: Path) -> "Profile":
    """Read a profile in any encoding. What is damaged is left out, and named in its problems."""
    data = read_head(path).data
    if data.startswith(_INSTRUMENTED):
        raise HotlensError("it is an instrumented PGO profile; only sample profiles can be read")
    if data[2:9] == LLVM_MAGIC:
        from hotlens.formats.afdo.llvm import read_llvm

        return read_llvm(path)
    if data.startswith(b"adcg"):
        from hotlens.formats.afdo.gcov import read_gcov

        return read_gcov(path)
    from hotlens.formats.afdo.text import read_text

    return read_text(path)


def _is_profile(head: Head) -> bool:
    data = head.data
    if data[2:9] == LLVM_MAGIC or (data.startswith(b"adcg") and data[12:16] == _GCOV_NAMES_TAG):
        return True
    if not re.search(r":\d+:\d+[ \t]*\n", head.text) or not (found := re.search(_TEXT, head.text)):
        return False
    # A title, or functions without lines, may come first; a log that quotes a record is no profile.
    before = head.text[: found.start()].split("\n")
    return sum(not re.fullmatch(r"\s*(#.*)?|\S.*:\d+:\d+\s*", line) for line in before) <= 3


def _read_profile(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.afdo.reader import facts_of

    return facts_of(read_profile(Path(recording.path)), lookup)


def _is_result(head: Head) -> bool:
    return json_part(head.text).startswith("{") and bool(
        re.search(r'"bisect_results"\s*:\s*\{\s*"(individuals|ranges)"', head.text)
    )


def _read_result(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.afdo.result_reader import read

    return read(recording.path, lookup)


FORMATS = [
    Format(
        "afdo", "afdo", _is_profile, _read_profile, usual_names=("*.afdo", "*.afdo.xz"), revision=2
    ),
    Format("bisection", "result", _is_result, _read_result, revision=2),
]
