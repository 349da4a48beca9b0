"""How hot something is, in the same few steps for editors, terminals, reports and graphs."""

from bisect import bisect_right

#: The shares of a recording at which levels 1 to 5 begin.
_STEPS = (0.005, 0.02, 0.05, 0.1, 0.2)


def level(share: float) -> int:
    return bisect_right(_STEPS, share)
