"""What CI services, container logs, ``ts`` and terminals add to the lines that a tool prints."""

import re

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?: [AP]M)?(?:Z| ?[-+]\d\d:?\d\d| UTC)?"
_DATE = r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}|(?:[A-Z][a-z]{2} +){1,2}\d\d?"
#: Seconds alone count only in brackets or since 1970: other numbers start the rows of profiles.
_TIME = rf"(?:(?:{_DATE})[T ])?{_CLOCK}|1\d{{9}}\.\d{{3,9}}"
_LEVEL = r"(?i:debug|info|warn(?:ing)?|error)"
#: A time, perhaps a level or the journal's host and program, and one space: indentation stays.
_STAMP = (
    rf"(?m)^(?:{_TIME}|\[(?:{_TIME}| *\d+\.\d+s?)\])"
    rf"(?: (?:{_LEVEL}:?|\[{_LEVEL}\]|[\w.-]+ [\w.-]+\[\d+\]:))?(?: |$)"
)
#: Documentation and sources quote logs.
QUOTING_SUFFIXES = frozenset(".md .rst .html .ipynb .json .py .sh .c .cpp .h .hpp".split())
_COLOUR = r"\x1b\[[0-9;]*[mK]"
#: Compiling ``_STAMP`` takes longer than reading a small file, so this is tried first.
_MAY_BE_STAMPED = re.compile(r"\d:\d\d:\d|\.\d+s?\]|1\d{9}\.")


def decorations(start: str) -> list[re.Pattern[str]]:
    """Return what to delete from a text that starts like this, in order."""
    found = []
    if "\x1b[" in start:
        found.append(re.compile(_COLOUR))
        start = found[0].sub("", start)
    lines = [line[:200] for line in start.split("\n", 40)[:40] if line.strip()]
    likely = [line for line in lines if _MAY_BE_STAMPED.search(line, 0, 40)]
    # A title may have no time, and a program may print one on a few lines of its own.
    if 2 * sum(bool(re.match(_STAMP, line)) for line in likely) > len(lines):
        found.append(re.compile(_STAMP))
    return found


def undecorated(text: str, patterns: list[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub("", text)
    return text


def is_quoting(text: str) -> bool:
    """Tell a page or a program that quotes a tool's output from a log that holds it."""
    return "```" in text or '"""' in text or "'''" in text
