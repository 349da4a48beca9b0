"""Hotlens's side of the emitter tracer: starting it, and telling it which buffers to trace."""

import os
import platform
import re
import socketserver
import struct
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hotlens.model.problems import HotlensError
from hotlens.workflows.agents.building import compiled
from hotlens.workflows.agents.emitter_stacks import Address, Emitters, is_assembler

#: A little under 2 s, since the kernels after it still cost one fault each.
_BUDGET_NANOSECONDS = 1_800_000_000
#: The answers, as emitters_sites.h has them.
_NO_MODULE, _OTHER, _ASSEMBLER = b"m", b"o", b"?"
_SITES = (
    (b"g", re.compile(r"Xbyak::CodeArray::growMemory")),
    (b"x", re.compile(r"Xbyak::(Mmap)?Allocator::alloc")),
    (b"a", re.compile(r"CodeHolder(_reserve_?[iI]nternal|::(grow|reserve)_?[bB]uffer)")),
    (b"e", re.compile(r"asmjit::.*(VirtMem|JitAllocator)")),
)


class EmitterTracer:
    def __init__(self, scratch: Path, chosen: Collection[int]) -> None:
        self._scratch, self._chosen, self._emitters = scratch, chosen, Emitters()
        #: Why nothing could be traced.
        self.notes: list[str] = []

    @contextmanager
    def answering(self) -> Iterator[dict[str, str]]:
        """Give the variables that load the tracer, and answer it for as long as the run lasts."""
        with ExitStack() as stack:
            variables = {}
            try:
                variables = self._start(stack)
            except (HotlensError, OSError) as error:
                self.notes.append(f"Xbyak and asmjit could not be traced: {error}")
            yield variables

    def collect(self, folder: Path) -> None:
        """Write a jitdump for each process that assembled something."""
        for path in self._scratch.glob("emitters-*.log"):
            from hotlens.workflows.agents.replay import replayed

            replayed(path, self._emitters, folder).save(folder, "emitters", time.monotonic_ns())

    def _start(self, stack: ExitStack) -> dict[str, str]:
        if platform.machine() != "x86_64":
            raise HotlensError("the tracer is for x86-64")
        library = compiled(Path(__file__).with_name("emitters.c"))
        # LD_PRELOAD has no way to quote a space or a colon in a path.
        if re.search("[ :]", str(library)):
            (link := self._scratch / library.name).symlink_to(library)
            library = link
        (self._scratch / "budget").write_bytes(struct.pack("=q", _BUDGET_NANOSECONDS))
        answer = self._answer

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                lines = [line.split(b" ", 1) for line in self.rfile.read().split(b"\0")[:-1]]
                self.wfile.write(answer([(os.fsdecode(path), int(at)) for at, path in lines]))

        server = socketserver.UnixStreamServer(str(self._scratch / "sites"), Handler)
        stack.enter_context(server)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(server.shutdown)
        return {
            "LD_PRELOAD": f"{library}:{os.environ.get('LD_PRELOAD', '')}".rstrip(":"),
            "HOTLENS_EMITTERS": ",".join(map(str, self._chosen)),
            # AddressSanitizer otherwise stops if any library comes before its own.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
        }

    def _answer(self, stack: Sequence[Address]) -> bytes:
        """Given one return address, say if it is an assembler's; given a stack, what it is for."""
        if not stack or not self._emitters.mentions_assembler(stack[0][0]):
            return _NO_MODULE if stack else _OTHER
        functions = []
        for frame in (frame for address in stack for frame in self._emitters.frames_at(address)):
            # A subclass of Xbyak's allocator may pass the call on; the first caller decides.
            if not is_assembler(frame):
                break
            functions.append(frame.function)
        if len(stack) == 1:
            return _ASSEMBLER if functions else _OTHER
        found = [kind for kind, pattern in _SITES if any(map(pattern.search, functions))]
        # A generator without debug information, as in PyTorch's wheel, could get no lines.
        return found[0] if found and found != [b"g"] and frame.file else _OTHER
