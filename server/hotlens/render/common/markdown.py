"""Markdown in which text from a recording stays text."""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from hotlens.render.common.plain import printable

_SPECIAL = re.compile(r"[\\`*_\[\]<>&|~$]|(?<=:)/|(?<=www)\.|(?<=^\d)\.(?= )|^[-+#=]")


def text(words: str) -> str:
    lines = printable(words, keep="\n").splitlines()
    return "  \n".join(_SPECIAL.sub(r"\\\g<0>", line.strip()) for line in lines)


def code(name: str) -> str:
    """Set a name as code. Renderers disagree on backticks within, so those become quotes."""
    return "`" + (printable(name).replace("`", "'") or " ") + "`"


def link(label: str, target: str) -> str:
    """``label`` is Markdown. ``target`` is a URI, in which some editors leave parentheses."""
    return f"[{label}]({quote(target, safe='/:%#?')})"


def block(lines: Iterable[str], language: str = "") -> str:
    return "\n".join(["```" + language, *(printable(x).replace("`", "'") for x in lines), "```"])


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], numbers: range) -> str:
    """Cells are Markdown; the columns in ``numbers`` align right, with a gap that hovers lack."""
    rule = ["--:" if column in numbers else ":--" for column in range(len(headings))]

    def spelt(row: Sequence[str]) -> str:
        cells = (re.sub(r"\\*\|", r"\\|", cell) for cell in row)
        return "|".join(f" {'&emsp;' * (n in numbers)}{cell} " for n, cell in enumerate(cells))

    return "\n".join(f"|{row}|" for row in (spelt(headings), "|".join(rule), *map(spelt, rows)))


def titled(title: str, items: Sequence[str]) -> str:
    """Set Markdown items tightly, as a hover has little room."""
    return (" " if len(items) == 1 else "  \n").join([f"**{title}**", *items])
