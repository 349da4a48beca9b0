"""Frames whose line is not known, and may be the user's. Self cost never moves out past one."""

from hotlens.model.frames import Site

SKIPPED_CALLER = "the call chain skips its caller; record with --call-graph dwarf"
SHARED_CODE = "identical functions were folded into this code, and no caller says which one ran"
FOLDED_LINES = "it was folded into an identical function, and has lost its own lines"
NO_POSITION = "V8 did not log the line that ran"
MOVED_LINE = "its source has changed, and its line may have moved"
#: The name of the frame that stands for each kind of gap in an export.
LABELS = {
    SKIPPED_CALLER: "[skipped caller]",
    SHARED_CODE: "[shared code]",
    FOLDED_LINES: "[folded code]",
    MOVED_LINE: "[moved line]",
    NO_POSITION: "[no line]",
}
REASONS = {label: reason for reason, label in LABELS.items()}


def is_gap(site: Site) -> bool:
    return site.unresolved in LABELS
