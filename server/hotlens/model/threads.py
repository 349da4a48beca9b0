"""The same thread in another run, where the system gave it another id."""

from hotlens.model.answers import Summary


def matching_thread(thread: int, own: Summary, other: Summary) -> int | None:
    """Match threads by name, and those of one name by order; None where that would be a guess."""
    ours, theirs = _names(own), _names(other)
    if thread not in ours or not theirs:
        return None
    name = ours[thread]
    if min(ours) == min(theirs) and theirs.get(thread) == name:
        return thread  # Runtimes number their threads alike in every run.
    peers, candidates = ([id for id in names if names[id] == name] for names in (ours, theirs))
    # A thread that nobody named is called after its program, which may have been renamed.
    if not candidates and name == ours[min(ours)] and theirs[min(theirs)] not in ours.values():
        candidates = [id for id in theirs if theirs[id] == theirs[min(theirs)]]
    return candidates[peers.index(thread)] if len(peers) == len(candidates) else None


def thread_label(thread: int, summary: Summary) -> str:
    name = summary.run.threads.get(thread)
    return f"thread {thread} ({name})" if name else f"thread {thread}"


def _names(summary: Summary) -> dict[int, str]:
    """Return the threads by id, which is the order in which they began."""
    ids = {*summary.threads, *summary.run.threads} if summary.threads else ()
    return {id: summary.run.threads.get(id, "") for id in sorted(ids)}
