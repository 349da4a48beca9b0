"""The score table: the fewest large functions that together cover a share of a recording."""

from collections.abc import Sequence
from dataclasses import dataclass

from hotlens.model.answers import FunctionCost, ShownRecording


@dataclass(frozen=True, kw_only=True)
class Goal:
    #: A percentage of the recording's whole.
    coverage: float | None = None
    count: int | None = None
    #: In instructions.
    least_size: int | None = None

    def choose(
        self, shown: ShownRecording, column: int, hottest: Sequence[FunctionCost]
    ) -> list[FunctionCost]:
        """Where a recording knows no function's size, any size will do."""
        least = self.least_size if self.least_size and has_sizes(shown) else 0
        large = [f for f in hottest if f.self[column] and (f.instructions or 0) >= least]
        whole, covered = shown.summary.accounting[column].whole, 0
        for count, function in enumerate(large[: self.count], 1):
            covered += function.self[column]
            if self.is_met(covered, whole):
                return large[:count]
        return large[: self.count]

    def is_met(self, covered: int, whole: int) -> bool:
        return self.coverage is not None and 100 * covered >= self.coverage * whole


def has_sizes(shown: ShownRecording) -> bool:
    return any(function.instructions for function in shown.summary.functions)
