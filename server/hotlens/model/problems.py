"""What went wrong, in words that a user can act on."""

import os
from typing import Literal

from msgspec import Struct


class HotlensError(Exception):
    """A refusal or an unreadable input. The message is shown as it is, with no traceback.

    A reader's message gives the cause and the remedy; the caller adds the recording's name.
    """


class UsageError(HotlensError):
    """Options that make no sense, whatever the workspace holds."""


#: The title of the note that a runtime names no lines.
FUNCTIONS_ONLY = "functions only"


class Problem(Struct, frozen=True, omit_defaults=True):
    """Something that could not be read or placed, or that was assumed."""

    cause: str
    remedy: str = ""
    #: ``partial``: numbers are missing. ``note``: they are all there, with a caveat.
    severity: Literal["partial", "note"] = "partial"
    #: The source file or binary that this is about, if it is about one.
    file: str = ""
    #: A few words for a status bar, where this is why a file has no numbers. A partial problem with
    #: neither a file nor a title means that cost was lost, and so fails a gate.
    title: str = ""

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause


def unforeseen(error: Exception) -> str:
    """Word a failure that nothing expected; with ``HOTLENS_DEBUG`` set, raise it instead."""
    if isinstance(error, OSError):
        return f"{f'{error.filename}: ' if error.filename else ''}{error.strerror or error}"
    if os.environ.get("HOTLENS_DEBUG"):
        raise error
    what = f"{type(error).__name__}: {error}"
    return f"a file is damaged, or Hotlens has a bug ({what}); HOTLENS_DEBUG=1 shows where"
