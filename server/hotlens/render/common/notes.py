"""A finding in words."""

from typing import Literal, NamedTuple


class Note(NamedTuple):
    sentence: str
    #: A few words for a code lens; empty for none.
    label: str = ""
    #: ``warning`` also shows as a diagnostic.
    severity: Literal["info", "warning"] = "info"
    #: Lines of fixed-width text that follow the sentence, such as a histogram.
    figure: tuple[str, ...] = ()
    #: Arguments of ``hotlens`` that a click on the lens offers to run on the user's program.
    action: tuple[str, ...] = ()
