"""The image of the kernel's own library, which is in no file unless perf saved it."""

import os
import re
import sys
from contextlib import suppress

from hotlens.binary.elf import Elf, ElfError
from hotlens.formats.perf.header import Header

VDSO = "[vdso]"


def running_vdso(header: Header) -> bytes:
    """Return this process's image if the recording was made with the same; else nothing."""
    if sys.platform != "linux":
        return b""
    with suppress(OSError, ElfError), open("/proc/self/maps", "rb") as maps:
        if found := re.search(rb"(?m)^(\w+)-(\w+) .* \[vdso\]$", maps.read()):
            start, end = (int(address, 16) for address in found.groups())
            with open("/proc/self/mem", "rb", buffering=0) as memory:
                image = os.pread(memory.fileno(), end - start, start)
            ids, system = header.build_ids.get(VDSO), os.uname()
            if ids:
                return image if Elf(image).build_id in ids else b""
            if (header.kernel, header.architecture) == (system.release, system.machine):
                return image
    return b""
