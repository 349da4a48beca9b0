"""The workspace's compiled kernels, for measurements that name a kernel but do not hold it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from hotlens.binary.cuda import sass
from hotlens.binary.elf import ElfError
from hotlens.binary.names import MANGLED, demangle, short_name
from hotlens.formats.cuda.generated import cubins_in
from hotlens.formats.cuda.sources import Sources
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.problems import HotlensError
from hotlens.model.readers import Lookup
from hotlens.model.recordings import SourceVersion
from hotlens.source.text import versions_differ

#: Most trusted first.
_COMPILED = ("triton", "cubin", "fatbin", "sass")
#: Nsight Compute spells ``(int)3`` where others spell ``3``, and ``<unnamed>`` for no namespace.
_SPELLINGS = re.compile(r"\([\w ]+\)(?=-?\d)|<unnamed>::|\(anonymous namespace\)::")


class _Known(NamedTuple):
    code: Code
    sources: Mapping[str, SourceVersion]


class KnownKernels:
    """Each format's recordings are read only when those before it have no answer."""

    def __init__(self, lookup: Lookup, sources: Sources) -> None:
        self._lookup, self._sources = lookup, sources
        self._by_format: dict[str, dict[str, list[_Known]]] = {}

    def has(self, name: str) -> bool:
        """Tell whether a kernel, given by its symbol or its readable name, is compiled here."""
        return any(self._named(name, format) for format in _COMPILED)

    def definition(self, name: str) -> SourceLine | None:
        for format in _COMPILED:
            found = [known for known in self._named(name, format) if known.code.definition]
            places = {(d.file, d.line) for known in found if (d := known.code.definition)}
            if len(places) == 1 and self._adopt(found[0]):
                return found[0].code.definition
        return self._sources.kernel_named(demangle(name))

    def code(self, name: str, opcodes: Mapping[int, str], size: int | None = None) -> Code | None:
        """Find the build of a kernel that has these opcodes at these offsets, and this size."""
        for format in (*_COMPILED, "ncu"):
            for known in self._named(name, format):
                if _fits(known.code, opcodes, size) and self._adopt(known):
                    return known.code
        return next((c for c in self._other_builds(name) if _fits(c, opcodes, size)), None)

    def _named(self, name: str, format: str) -> list[_Known]:
        if format not in self._by_format:
            self._by_format[format] = self._read(format)
        found = self._by_format[format].get(_stem(demangle(name)), [])
        if name.startswith(MANGLED):
            return [known for known in found if known.code.symbol == name]
        return [known for known in found if _words(known.code.name) == _words(name)] or found

    def _read(self, format: str) -> dict[str, list[_Known]]:
        found = defaultdict(list)
        for recording in self._lookup.recordings(format):
            with suppress(HotlensError, OSError):  # Its own status says why.
                facts = self._lookup.facts(recording)
                for code in facts.codes:
                    found[_stem(code.name)].append(_Known(code, facts.sources))
        return found

    def _adopt(self, known: _Known) -> bool:
        """Take over a kernel's sources, unless another kernel is from other versions of them."""
        lines = [line for stack in known.code.stacks for line in stack]
        paths = {line.file for line in (*lines, known.code.definition) if line}
        its = {path: known.sources[path] for path in paths if path in known.sources}
        ours = self._sources.versions
        if any(versions_differ(ours.get(path, version), version) for path, version in its.items()):
            return False
        ours.update(its)
        return True

    def _other_builds(self, name: str) -> Iterator[Code]:
        """Yield a kernel for the architectures that its program's own recording leaves out."""
        for known in self._named(name, "fatbin"):
            symbol = known.code.symbol or known.code.name
            for cubin in cubins_in(known.code.module, [], is_newest_only=False):
                if symbol in cubin.functions and f"sm_{cubin.sm}" != known.code.architecture:
                    with suppress(ElfError):
                        if self._adopt(known):
                            self._sources.add(cubin.sources)
                            yield self._sources.define(cubin.code(symbol))


def _fits(code: Code, opcodes: Mapping[int, str], size: int | None) -> bool:
    if size not in (None, len(code.offsets)) or not opcodes.keys() <= set(code.offsets):
        return False
    if code.texts:
        spelt = dict(zip(code.offsets, code.texts, strict=True))
        return all(sass.opcode_of(spelt[offset]) == opcode for offset, opcode in opcodes.items())
    return code.lengths[:1] != [16] or sass.could_encode(code.data, opcodes)


def _stem(name: str) -> str:
    return short_name(_SPELLINGS.sub("", name))


def _words(name: str) -> list[str]:
    """Tools put ``const`` on either side of a type, and some give a number a suffix."""
    return sorted(re.findall(r"[A-Za-z_]\w*|\d+(?=[uUlL]*\b)|[*&]", _SPELLINGS.sub("", name)))
