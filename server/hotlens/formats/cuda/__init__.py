"""Generated GPU code: cubins, fatbins, nvdisasm's listings and Triton's cache.

The package also holds what the readers of GPU measurements share.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hotlens.binary import elf
from hotlens.binary.cuda import fatbin
from hotlens.formats._input import make_recording, read_head
from hotlens.model.readers import Format, Head, Lookup
from hotlens.model.recordings import Recording

if TYPE_CHECKING:
    from hotlens.model.facts import Facts

_EM_AMDGPU = (224).to_bytes(2, "little")
_LISTING = re.compile(r"^[ \t]*\.(target\s+sm_\d|headerflags\s.*EF_CUDA)", re.MULTILINE)


def _is_cubin(head: Head) -> bool:
    return elf.is_cubin(head.data)


def _is_tritons(head: Head) -> bool:
    """Triton keeps each cubin beside a description of it."""
    if not _is_cubin(head) or not (description := head.path.with_suffix(".json")).is_file():
        return False
    return '"num_warps"' in read_head(description).text


def _has_fatbin(head: Head) -> bool:
    if not elf.is_program(head.data):
        return head.data.startswith(fatbin.MAGIC)
    try:
        return bool(elf.Elf(str(head.path)).section(fatbin.SECTION))
    except elf.ElfError:
        return False


def _is_listing(head: Head) -> bool:
    """PTX also names a target, but has no sections of code."""
    text = head.text
    is_marked = ".elftype" in text or "EF_CUDA" in text
    return is_marked and ".section" in text and bool(_LISTING.search(text))


def _group_triton(heads: Sequence[Head]) -> list[Recording]:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for head in heads:
        parts = (head.path.with_suffix(suffix) for suffix in (".json", ".ptx"))
        folders[head.path.parent] += [head.path, *filter(Path.is_file, parts)]
    return [make_recording(folder, "triton", "code", files) for folder, files in folders.items()]


def _read(recording: Recording, lookup: Lookup) -> "Facts":
    from hotlens.formats.cuda.generated import read_generated

    return read_generated(recording, lookup)


def _is_amds(head: Head) -> bool:
    return head.data.startswith(b"\x7fELF") and head.data[18:20] == _EM_AMDGPU


def _read_amds(recording: Recording, _: Lookup) -> "Facts":
    from hotlens.formats.cuda.generated import read_foreign

    return read_foreign(recording)


FORMATS = [
    Format("hsaco", "code", _is_amds, _read_amds, usual_names=("*.hsaco",)),
    Format("triton", "code", _is_tritons, _read, _group_triton),
    Format("cubin", "code", _is_cubin, _read, usual_names=("*.cubin",)),
    Format("fatbin", "code", _has_fatbin, _read),
    Format("sass", "code", _is_listing, _read),
]
