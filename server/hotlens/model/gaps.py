"""Frames whose line is not known, and may be the user's. Self cost never moves out past one."""

from hotlens.model.frames import Site

SKIPPED_CALLER = "the call chain skips its caller; record with --call-graph dwarf"
SHARED_CODE = "identical functions were folded into this code, and no caller says which one ran"
FOLDED_LINES = "it was folded into an identical function, and has lost its own lines"


def is_gap(site: Site) -> bool:
    return site.unresolved in (SKIPPED_CALLER, SHARED_CODE, FOLDED_LINES)
