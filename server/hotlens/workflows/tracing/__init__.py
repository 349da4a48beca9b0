"""Running a program under ptrace, with one of its functions hooked.

All that knows the processor is in ``x86_64/``.
"""

import platform
import sys

from hotlens.model.problems import HotlensError


def check_machine() -> None:
    """Refuse before any module of this package is imported: they need Linux."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise HotlensError(
            f"timing and extracting calls needs x86-64 Linux, and this is {platform.machine()} "
            f"{platform.system()}; run it there (`hotlens cluster` reads the result anywhere)"
        )
