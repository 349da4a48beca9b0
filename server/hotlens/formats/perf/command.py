"""The profiled command, out of the command line of ``perf record``."""

#: The options that take the next word as their value.
_SHORT = "CDFGcejkmoprtu"
_LONG = frozenset(
    """affinity branch-filter buildid-dir call-graph cgroup clang-opt clang-path clockid control
    count cpu debug debugfs-dir delay event filter freq ldlat max-size mmap-flush mmap-pages
    num-thread-synthesize off-cpu-thresh output pfm-events pid proc-map-timeout realtime
    setup-filter switch-max-files switch-output-event synth tid type uid vmlinux""".split()
)


def profiled_command(words: list[str]) -> list[str]:
    """Return what follows perf's options: nothing if it attached to running processes."""
    if "record" not in words:
        return []
    at = words.index("record") + 1
    while at < len(words) and (word := words[at]).startswith("-"):
        if word == "--":
            return words[at + 1 :]
        at += 1 + _takes_next(word)
    return words[at:]


def _takes_next(option: str) -> bool:
    if option.startswith("--"):
        return option[2:] in _LONG
    # Letters can be joined, as in -go FILE. One with a value takes the rest of the word.
    for index, letter in enumerate(option[1:], 2):
        if letter in _SHORT + "ISz":
            return letter in _SHORT and index == len(option)
    return False
