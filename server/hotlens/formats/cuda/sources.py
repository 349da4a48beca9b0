"""What is known of the sources of GPU code: their versions, and where functions are defined.

A cubin's line table says neither where an inlined function starts nor, for Triton, what it is
called. Both are looked up in the text.
"""

import re
from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from hotlens.binary.names import short_name
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.readers import Lookup
from hotlens.model.recordings import SourceVersion
from hotlens.source.text import decode_source, read_source, split_lines

_PYTHON_DEFINITION = re.compile(r"\s*def\s+(\w+)")
_CALL_LIKE = re.compile(r"\b(\w+)\s*\(")
#: Words between ``__global__`` and a kernel's name may have arguments of their own.
_CUDA_KERNEL = re.compile(
    r"\b__global__\b(?:\s|\w|:|__\([^{;]{0,200}?\)){1,300}?\b((?!__)\w+)\s*\("
)
_TRITON_KERNEL = re.compile(r"@(?:triton\.)?jit\b[^\n]*\n\s*def\s+(\w+)")
_KERNELS = {".cu": _CUDA_KERNEL, ".cuh": _CUDA_KERNEL, ".py": _TRITON_KERNEL}


class Sources:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        #: For ``Facts.sources``.
        self.versions: dict[str, SourceVersion] = {}
        self._embedded: dict[str, bytes] = {}
        self._starts: dict[str, dict[str, list[int]]] = {}
        self._defined: dict[SourceLine, SourceLine] = {}

    def embed(self, path: str, content: bytes) -> None:
        """Note the text that a recording holds of a file."""
        self._embedded[path] = content

    def add(self, sizes: dict[str, int]) -> None:
        """Note a cubin's files. An embedded text of another size was edited after the build."""
        for path, size in sizes.items():
            if path not in self.versions:
                content = self._embedded.get(path)
                text = decode_source(content) if content and size in (0, len(content)) else None
                self.versions[path] = SourceVersion(text=text, size=size)

    def is_in_workspace(self, path: str) -> bool:
        return bool(path) and self._lookup.source_text(path) is not None

    def define(self, code: Code) -> Code:
        """Give each of a code's lines the function that holds it, and that one's first line."""
        kernel = code.definition

        def defined(line: SourceLine) -> SourceLine:
            is_own = kernel and (line.file, line.function) == (kernel.file, kernel.function)
            if kernel and is_own and not line.file.endswith(".py"):
                return replace(line, function_line=kernel.line)
            if line not in self._defined:
                self._defined[line] = self._with_function(line)
            return self._defined[line]

        code.stacks = [tuple(map(defined, stack)) for stack in code.stacks]
        if kernel and kernel.file.endswith(".py") and (start := defined(kernel).function_line):
            code.definition = replace(kernel, line=start, function_line=start)
        return code

    def kernel_named(self, name: str) -> SourceLine | None:
        """Find a kernel by its name alone, if the workspace defines just one such."""
        scopes = [scope for scope in short_name(name).split("::")[:-1] if scope.isidentifier()]
        found = [
            SourceLine(path, line, name, line)
            for path, line in self._kernels.get(_bare(name), [])
            if all(re.search(rf"\b{scope}\b", read_source(path) or "") for scope in scopes)
        ]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _kernels(self) -> dict[str, list[tuple[str, int]]]:
        found = defaultdict(list)
        for path in self._lookup.source_files():
            if pattern := _KERNELS.get(path[path.rfind(".") :]):
                text = "\n".join(split_lines(read_source(path) or ""))
                for kernel in pattern.finditer(text):
                    if path.endswith(".py") or not _is_prototype(text, kernel.end()):
                        found[kernel[1]].append((path, text.count("\n", 0, kernel.start(1)) + 1))
        return found

    def _with_function(self, line: SourceLine) -> SourceLine:
        if not line.line or not self.is_in_workspace(line.file):
            return line
        if line.file not in self._starts:
            self._starts[line.file] = _starts_in(line.file, self._recorded_text(line.file))
        starts = self._starts[line.file]
        names = starts if line.file.endswith(".py") else [_bare(line.function)]
        before = [(n, name) for name in names for n in starts.get(name, ()) if n <= line.line]
        if not before:
            return line
        start, name = max(before)
        function = name if line.file.endswith(".py") else line.function
        return replace(line, function=function, function_line=start)

    def _recorded_text(self, path: str) -> str:
        """Return nothing if the file has changed: its functions may have moved."""
        version = self.versions.get(path, SourceVersion())
        if version.text is not None:
            return version.text
        text = self._lookup.source_text(path) or ""
        unix = text.replace("\r\n", "\n")
        sizes = (len(form.encode(errors="replace")) for form in (unix, unix.replace("\n", "\r\n")))
        return text if version.size in (0, len(text), *sizes) else ""


def _bare(name: str) -> str:
    return short_name(name).rpartition("::")[2]


def _is_prototype(text: str, position: int) -> bool:
    return text.find("{", position) < 0 or 0 <= text.find(";", position) < text.find("{", position)


def _starts_in(path: str, text: str) -> dict[str, list[int]]:
    """Return, by name, the lines on which a function may be defined."""
    starts = defaultdict(list)
    for number, line in enumerate(split_lines(text), 1):
        if path.endswith(".py"):
            names = found.groups() if (found := _PYTHON_DEFINITION.match(line)) else ()
        else:
            head = line.partition("//")[0].partition("{")[0]
            names = () if ";" in head else tuple(_CALL_LIKE.findall(head))
        for name in names:
            starts[name].append(number)
    return starts
