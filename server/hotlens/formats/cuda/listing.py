"""What ``nvdisasm -g`` or ``-gi`` prints."""

import posixpath
import re
from dataclasses import dataclass, field

from hotlens.binary.cuda import sass
from hotlens.binary.names import demangle
from hotlens.formats._input import read_lines
from hotlens.model import limits
from hotlens.model.code import Code
from hotlens.model.frames import SourceLine
from hotlens.model.problems import HotlensError, Problem

_ARCHITECTURE = re.compile(r"\s*\.(?:target\s+sm_|headerflags\s.*?EF_CUDA_SM)(\d{1,3})")
_SECTION = re.compile(r"\s*\.section\s+([^,\s]+)")
_ORIGIN = re.compile(r'\s*//##\s+File\s+"([^"]*)",\s+line\s+(\d{1,9})(\s+inlined\s+at)?')
_LABEL = re.compile(r"\s*([\w.$]+):\s*$")
_REFERENCE = re.compile(r"`\(([\w.$]+)\)")
_TEXT = ".text."


def read_listing(path: str, problems: list[Problem]) -> list[Code]:
    sections: list[_Section] = []
    section, sm = None, 0
    for line in read_lines(path, problems):
        if found := _SECTION.match(line):
            section = _Section(found[1].removeprefix(_TEXT)) if found[1].startswith(_TEXT) else None
            sections += [section] if section else []
        elif section and line.endswith("\n"):
            section.add(line)
        elif found := _ARCHITECTURE.match(line):
            sm = int(found[1])
    if section and not section.is_ended:
        # Its padding could no longer be told from its code.
        cause = f"it is cut short in {demangle(sections.pop().symbol)}, which is left out"
        problems.append(Problem(cause, "run nvdisasm again"))
    if not sections:
        problems.append(Problem("it lists no instructions", "run `nvdisasm -c -gi CUBIN`"))
    if any(section.has_stale_frames for section in sections):
        cause = "nvdisasm repeats no outer frames while the innermost line stays the same"
        problems.append(Problem(cause, "the cubin gives exact totals", "note"))
    return [section.code(sm) for section in sections if section.offsets]


@dataclass
class _Section:
    symbol: str
    offsets: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    stacks: list[tuple[SourceLine, ...]] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    #: The symbol of the function that is being listed, if it is not the section's own.
    callee: str = ""
    stack: tuple[SourceLine, ...] = ()
    definition: SourceLine | None = None
    #: Whether the last line said that its frame is inlined, so that the next names the caller.
    expects_caller: bool = False
    has_stale_frames: bool = False
    #: The label that the section's ``.size`` gives as its end.
    end_label: str = ""

    @property
    def is_ended(self) -> bool:
        return self.end_label in self.labels or not self.end_label

    def add(self, line: str) -> None:
        if row := sass.ROW.match(line):
            offset = int(row[1], 16)
            if not self.offsets or offset > self.offsets[-1]:
                self.offsets.append(offset)
                self.texts.append(sass.tidied(row[2]))
                self.stacks.append(sass.routine(self.callee or self.symbol) or self.stack)
            self.expects_caller = False
        elif origin := _ORIGIN.match(line):
            self._add_frame(posixpath.normpath(origin[1]), int(origin[2]), bool(origin[3]))
        elif label := _LABEL.match(line):
            self.labels[label[1]] = len(self.offsets)
            self.callee = label[1] if label[1].startswith("$") else self.callee
        elif not self.end_label and (size := re.match(r"\s*\.size\s.*\((\.L\w+) - ", line)):
            self.end_label = size[1]

    def code(self, sm: int) -> Code:
        texts = [_REFERENCE.sub(self._target, text) for text in self.texts]
        end = len(texts) - sass.padding_of(texts, self.offsets)
        name = demangle(self.symbol)
        code = Code(
            name=name,
            kind="gpu",
            architecture=f"sm_{sm}" if sm else "",
            symbol=self.symbol if self.symbol != name else "",
            offsets=self.offsets,
            lengths=[sass.instruction_size(sm or sass.FIRST_WIDE)] * len(texts),
            texts=texts,
            definition=self.definition,
        )
        code.set_origins(self.stacks[:end] + [sass.PADDING] * (len(texts) - end))
        return code

    def _add_frame(self, path: str, line: int, is_inlined: bool) -> None:
        function = "" if is_inlined else demangle((self.callee or self.symbol).rpartition("$")[2])
        frame = SourceLine(path, line, function)
        if self.expects_caller and len(self.stack) >= limits.NESTING:
            raise HotlensError(f"its inlining is deeper than the limit of {limits.NESTING} calls")
        self.stack = (*self.stack, frame) if self.expects_caller else (frame,)
        self.expects_caller = is_inlined
        self.has_stale_frames |= is_inlined
        if not self.offsets and not is_inlined and not self.definition:
            self.definition = SourceLine(path, line, function, line)

    def _target(self, reference: re.Match[str]) -> str:
        index = self.labels.get(reference[1], len(self.offsets))
        return f"{self.offsets[index]:#x}" if index < len(self.offsets) else reference[1]
