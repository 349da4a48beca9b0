"""Reading V8's log. Its ticks have whole stacks, and its scripts are the ones that ran."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from hotlens.formats._input import read_lines
from hotlens.formats._profiles import check_sum
from hotlens.formats.v8_log import process_of
from hotlens.formats.v8_log.code import Code, Script, Space, joined, unescaped
from hotlens.model.facts import Facts, FactsBuilder, samples_from_rows
from hotlens.model.frames import Site
from hotlens.model.gaps import NO_POSITION
from hotlens.model.metrics import Metric, counted
from hotlens.model.problems import HotlensError, Problem
from hotlens.model.recordings import SourceVersion

_COLLECTING, _COLLECTOR = "1", Site(function="(garbage collector)", module="[v8]")
_INTERPRETER = "[v8 interpreter]"
_UNKNOWN = Code(0, "")
_OWN_CLOCKS = "each thread's times count from its own start"


def read(paths: Sequence[str]) -> Facts:
    problems: list[Problem] = []
    builder, rows, sources = FactsBuilder(), [], dict[str, str]()
    for thread, path in enumerate(paths):
        log = _Log(builder)
        rows += [(stack, time, thread) for stack, time in log.ticks(path, problems)]
        for script in (script for script in log.scripts.values() if script.is_used):
            compiled = script.compiled
            sources |= compiled.contents if compiled else {script.path: joined(script.units)}
    if not rows:
        raise HotlensError("it holds no ticks; run node with --prof, and for longer")
    check_sum(1000 * max(time for _, time, _ in rows))
    stacks, times, threads = zip(*rows, strict=True)
    facts, samples = builder.facts(), samples_from_rows(stacks, {Metric("cpu", "samples"): None})
    samples.time = 1000 * np.array(times, np.int64)
    if paths[1:]:
        samples.thread, facts.run.clock_caveat = np.array(threads, np.int32), _OWN_CLOCKS
        facts.run.threads = {n: f"process {process_of(path)}" for n, path in enumerate(paths)}
    facts.sources = {
        path: SourceVersion(text=text)
        for path, text in sources.items()
        if "node_modules" not in path
    }
    facts.samples, facts.problems = [samples], list(dict.fromkeys(problems))
    return facts


class _Log:
    def __init__(self, builder: FactsBuilder) -> None:
        self.scripts: dict[str, Script] = {}
        self._builder, self._space, self._libraries = builder, Space(), Space()
        #: By the address of V8's record of a function, its latest code.
        self._functions: dict[str, Code] = {}
        self._builtins: list[str] = []
        self._own_names: set[str] = set()
        self._frame = cache(lambda code, offset: builder.frame(code.site(offset)))
        self._is_builtin = cache(lambda n: any(b.endswith(n.lower()) for b in self._builtins))
        self._callee = cache(Code.callee)

    def ticks(self, path: str, problems: list[Problem]) -> Iterator[tuple[int, int]]:
        """Yield each tick's stack and time."""
        n_unread = 0
        for line in read_lines(path, problems):
            fields = line.rstrip("\n").split(",")
            try:
                if not line.endswith("\n"):
                    raise ValueError
                if fields[0] == "tick":
                    yield self._stack(fields), abs(int(fields[2]))
                else:
                    self._note(fields)
            except (ValueError, IndexError):
                n_unread += 1
        if n_unread:
            cause = f"damage left {counted(n_unread, 'line')} unreadable"
            problems.append(Problem(cause, "copy the file again"))

    def _note(self, fields: list[str]) -> None:
        match fields:
            case ["code-creation", kind, _, _, address, size, name, *rest]:
                code = Code(int(size), joined(unescaped(name)))
                self._space.add(int(address, 16), code)
                if rest[1:]:
                    code.tier = rest[1] or "~"
                    code.script = self._functions.get(rest[0], code).script
                    self._functions[rest[0]] = code
                    self._own_names.add(code.name.partition(" ")[0] * (" node:" not in code.name))
                elif kind == "Builtin":
                    self._builtins.append(name.lower())
                elif kind == "BytecodeHandler":
                    code.module = _INTERPRETER
            case ["code-source-info", address, script, _, _, positions, inlinings, inlined]:
                if found := self._space.find(int(address, 16)):
                    code = found[0]
                    code.script, code.positions = self.scripts.get(script), positions
                    code.inlinings = inlinings
                    code.inlined = [self._functions.get(each) for each in inlined.split("S")[1:]]
            case ["script-source", script, url, text] if not url.startswith("node:"):
                self.scripts[script] = Script(joined(unescaped(url)), unescaped(text))
            case ["code-move", old, new]:
                if moved := self._space.take(int(old, 16)):
                    self._space.add(int(new, 16), moved)
            case ["sfi-move", old, new] if old in self._functions:
                self._functions[new] = self._functions.pop(old)
            case ["shared-library", name, start, end, *_]:
                library = Code(int(end, 16) - int(start, 16), "", module=name)
                self._libraries.add(int(start, 16), library)

    def _stack(self, fields: list[str]) -> int:
        addresses = [fields[1], *(field for field in fields[6:] if field != "overflow")]
        places = [self._find(int(address, 16)) for address in addresses]
        # Bytecode is given by its running instruction, and machine code by its return address.
        places[1:] = [(code, at - (code.tier not in "~")) for code, at in places[1:]]
        frames = [self._frame(code, at if code.tier else None) for code, at in places]
        if fields[5] == _COLLECTING and not places[1:]:
            frames = [self._builder.frame(_COLLECTOR)]
        elif places[1:] and self._skips_caller(places[0][0], *places[1]):
            frames.insert(1, self._builder.frame(Site(unresolved=NO_POSITION)))
        return self._builder.stack(frames)

    def _find(self, address: int) -> tuple[Code, int]:
        return self._space.find(address) or self._libraries.find(address) or (_UNKNOWN, 0)

    def _skips_caller(self, leaf: Code, caller: Code, offset: int) -> bool:
        """A builtin that has no frame hides its caller, whose own caller then comes next."""
        if leaf.tier or leaf.module == _INTERPRETER or not (name := self._callee(caller, offset)):
            return False
        return name in self._own_names or not self._is_builtin(name)
