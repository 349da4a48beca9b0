"""Choosing what to extract: the hottest function that can be, and its most typical call."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hotlens.analysis.calls.clusters import Limits, find_behaviours, typical
from hotlens.binary.names import without_suffix
from hotlens.index.binaries import is_system
from hotlens.model.answers import Filter, FunctionCost
from hotlens.model.metrics import counted, format_share, format_value
from hotlens.model.problems import HotlensError
from hotlens.model.questions import Summarise
from hotlens.render.calls.wording import prediction
from hotlens.workflows.calls import time_calls
from hotlens.workflows.extract.cutting import Extracted, NeedsOneThread, Output, extract_call
from hotlens.workflows.record import Sampling, record_profile
from hotlens.workflows.tracing.tracer import Subject
from hotlens.workflows.tracing.x86_64.buffer import WantedCall
from hotlens.workspace.core import Workspace

_SAMPLING = Sampling(frequency=4999, call_graph="none")
_MOST_CALLS = 1_000_000
#: Each attempt runs the program twice more.
_MOST_ATTEMPTS = 5
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OMP_THREAD_LIMIT": "1"}
_LEAST_SHARE = 0.01


@dataclass
class Extraction:
    """One use of ``hotlens extract``, which may run its command several times."""

    subject: Subject
    output: Output
    #: Told of each choice as it is made.
    say: Callable[[str], None]
    #: The number of the call that was chosen, and its time in the program, if that was measured.
    call: int = 0
    time_in_place: int | None = None
    #: The share of the function's cost that it stands for, and how far all representatives are off.
    weight: float | None = None
    error: float | None = None
    is_on_one_thread: bool = False
    #: The name of each hotter function, with the reason.
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    _input_position: int | None = None

    def of_call(self, number: int) -> Extracted:
        self.call = number
        return self._with_fewer_threads(
            lambda: extract_call(self.subject, WantedCall(number), self.output)
        )

    def of_typical_call(self) -> Extracted:
        return self._with_fewer_threads(self._of_typical_call)

    def _with_fewer_threads(self, attempt: Callable[[], Extracted]) -> Extracted:
        self._rewind_input()
        try:
            return attempt()
        except NeedsOneThread:
            if self.is_on_one_thread:
                raise
        self.say(
            "The call waits for other OpenMP threads, so the program is run again on one thread "
            "(OMP_THREAD_LIMIT=1). Calls are counted in that run."
        )
        self.subject = replace(
            self.subject, environment={**self.subject.environment, **_ONE_THREAD}
        )
        self.is_on_one_thread = True
        return self._with_fewer_threads(attempt)

    def _of_typical_call(self) -> Extracted:
        calls = time_calls(self.subject, _MOST_CALLS).calls
        assert calls.origin and calls.thread is not None
        found = find_behaviours(calls, None, Limits())
        chosen = typical(found.clusters)
        self.call = number = chosen.representative
        self.time_in_place, self.weight, self.error = (
            int(calls.time[number]),
            chosen.weight,
            found.error(),
        )
        self.say(
            f"{calls.origin.function}: {counted(len(calls.time), 'call')} · "
            f"{counted(len(found.clusters), 'behaviour')}. Chose call {number} "
            f"({format_value(self.time_in_place, 'ns')}), which stands for "
            f"{counted(len(chosen.calls), 'call')} with {format_share(chosen.weight, 1)} "
            f"of the cost. {prediction(self.error)}"
        )
        wanted, thread = WantedCall(number), int(calls.thread[number])
        if (calls.thread != thread).any():  # Threads interleave differently in every run.
            wanted = WantedCall(int((calls.thread[:number] == thread).sum()), thread)
        self._rewind_input()
        return extract_call(self.subject, wanted, self.output, calls, number)

    def of_hottest_function(self) -> Extracted:
        self._rewind_input()
        attempts = 0
        for function, share in self._profile():
            name = f"{function.name} ({format_share(share, 1)} of the profile)"
            if not (reason := _why_not(function)):
                self.say(f"Trying {name}.")
                symbol = without_suffix(function.symbol or function.name)
                self.subject = replace(self.subject, function=symbol, module=function.module)
                try:
                    return self.of_typical_call()
                except HotlensError as error:
                    reason, attempts = str(error), attempts + 1
            self.passed_over.append((function.name, reason))
            self.say(f"Passed over {name}: {reason}.")
            if attempts == _MOST_ATTEMPTS:
                break
        raise HotlensError(
            "none of the hot functions can be extracted; name one, or give the program more work"
        )

    def _profile(self) -> Iterator[tuple[FunctionCost, float]]:
        """Yield the functions that matter, hottest first, with their shares."""
        with (
            tempfile.TemporaryDirectory() as folder,
            open(self.subject.stdout, "w", closefd=False) as stdout,
        ):
            try:
                recorded = record_profile(self.subject.command, _SAMPLING, Path(folder), stdout)
                workspace = Workspace(Path(folder))
                (recording,) = workspace.recordings_at(recorded.path)
                summary = workspace.answer(Summarise(recording, Filter()))
            except HotlensError as error:
                raise HotlensError(
                    f"the hottest function cannot be found: {error}. With a function's name, "
                    "`hotlens extract FUNC` needs no profile"
                ) from None
        whole = summary.accounting[0].whole if summary.accounting else 0
        for function in summary.functions:
            if whole and function.self[0] >= _LEAST_SHARE * whole:
                yield function, function.self[0] / whole

    def _rewind_input(self) -> None:
        """Let every run read the same file on its standard input."""
        with suppress(OSError):
            if self._input_position is None:
                self._input_position = os.lseek(0, 0, os.SEEK_CUR)
            os.lseek(0, self._input_position, os.SEEK_SET)


def _why_not(function: FunctionCost) -> str:
    if function.module == "[kernel]":
        return "it is the kernel's"
    if function.kind != "function" or not os.path.isfile(function.module):
        return "it is generated code or the vdso, and in no binary"
    if is_system(function.module):
        return "it belongs to the system or an installed package"
    return "it has no symbol" if function.name.startswith("[") or "@plt" in function.name else ""
