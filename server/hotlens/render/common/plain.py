"""Making text from a recording safe to show."""

import re

#: Controls, which terminals obey and XML forbids; marks that reorder text; lone surrogates.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, keep: str = "") -> str:
    """Replace each character that is not plain text, but those in ``keep``, by U+FFFD."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else "\ufffd", text)


def editor_text(text: str, keep: str = "") -> str:
    """In labels, prompts and messages VS Code draws ``$(a)`` as an icon, and runs ``[a](b)``."""
    return printable(text, keep).replace("$(", "$ (").replace("](", "] (")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 1, 0)] + "…"
