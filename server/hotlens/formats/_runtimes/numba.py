"""Numba announces nothing, so a hook in its process saves each object file that it compiles."""

import re

from hotlens.binary.names import demangle
from hotlens.formats._runtimes.contract import Setting


def switches(setting: Setting) -> dict[str, str]:
    # Code from the user's cache has no lines, and ours must not get into it.
    return {"NUMBA_CACHE_DIR": str(setting.scratch / "numba-cache")}


def readable(demangled: str) -> str:
    """Reduce ``__main__::dist[abi:v1][abi:c8tJ](Array<double, 2>)`` to ``dist``."""
    if demangled.startswith("cfunc."):
        return f"cfunc.{readable(demangle(demangled.removeprefix('cfunc.')))}"
    name = re.split(r"\[abi:|[(<]", demangled, maxsplit=1)[0]
    name = re.sub(r"_(3c|3e|24)", lambda code: chr(int(code[1], 16)), name)
    return name.replace("__main__::", "").replace("::", ".") or demangled
