"""Frames: the places that a recording can name, before and after they are located.

These types are written into the store. Add fields at the end, with a default.
"""

import os

from msgspec import Struct


class SourceLine(Struct, frozen=True, array_like=True, gc=False):
    """A line as the recording or its debug information names it."""

    #: The path on the recording machine: absolute, relative or a bare name. Empty if unknown.
    file: str
    #: 1-based; 0 means that only the function is known.
    line: int
    #: The readable (demangled) name of the function, inlined or not, that holds the line.
    function: str = ""
    #: Where that function is defined in ``file``; 0 if unknown or in another file.
    function_line: int = 0


class Module(Struct, frozen=True, array_like=True, gc=False):
    """An executable or library, as the recording names it."""

    path: str
    #: Lower-case hex; empty if the recording has none. May be padded with zeros to 20 bytes.
    build_id: str = ""


class FileOffset(Struct, frozen=True, array_like=True, tag="offset", gc=False):
    """A position in a module's file, as a memory mapping gives it."""

    module: Module
    offset: int
    #: A return address is given as recorded; the locator looks up the byte before it.
    is_return: bool = False


class ElfAddress(Struct, frozen=True, array_like=True, tag="address", gc=False):
    """A link-time address in a module."""

    module: Module
    address: int
    is_return: bool = False


class ProcessAddress(Struct, frozen=True, array_like=True, tag="process", gc=False):
    """A run-time address in anonymous memory, which a jitdump or a perf map may explain."""

    pid: int
    address: int
    is_return: bool = False


class Site(Struct, frozen=True, array_like=True, tag="site", gc=False):
    """A located frame. Formats that carry their own lines or names produce these directly."""

    #: Innermost first: inlined frames, or the stack that emitted a JIT instruction.
    lines: tuple[SourceLine, ...] = ()
    #: The readable name of the symbol, kernel or task; empty if unknown.
    function: str = ""
    #: The path of the binary, or a label such as ``[kernel]``.
    module: str = ""
    #: An index into ``Facts.codes``, or -1, and the offset of the looked-up byte in that code.
    code: int = -1
    offset: int = 0
    #: Why the frame has no line although it may be the user's; empty if nothing is missing.
    unresolved: str = ""

    @property
    def name(self) -> str:
        """Name a frame by its symbol or, lacking one, by its module."""
        name = self.function or (self.lines[-1].function if self.lines else "")
        module = os.path.basename(self.module)
        return name or (module if module.startswith("[") else f"[{module or 'unknown'}]")


class KnownAddress(Struct, frozen=True, array_like=True, tag="known", gc=False):
    """An address for which the recording itself gives a name, and perhaps lines.

    The locator adds the instruction. Lines in ``site`` stand; if it has none the binary's are
    used, and without the binary ``site`` is the answer.
    """

    address: FileOffset | ElfAddress
    site: Site


Frame = FileOffset | ElfAddress | ProcessAddress | KnownAddress | Site
