"""A JSON document, also where a title or a program's output stands around it."""

import json
import re
from typing import TypeVar

import msgspec

from hotlens.formats._input import read_text
from hotlens.formats._logs import is_quoting
from hotlens.model.metrics import counted
from hotlens.model.problems import HotlensError, Problem

#: An object, or an array of them.
_START = r'(?:\[\s*)?\{\s*"'

_T = TypeVar("_T")


def read_json(path: str, shape: type[_T], problems: list[Problem]) -> _T:
    text = read_text(path, problems)
    start = json_start(text)
    problems += passed_over(text[:start], "above")
    try:
        try:
            return msgspec.json.decode(text[start:], type=shape, strict=False)
        except msgspec.DecodeError as error:
            if "trailing characters" not in str(error):
                raise
        end = json.JSONDecoder().raw_decode(text, start)[1]
        problems += passed_over(text[end:], "below")
        return msgspec.json.decode(text[start:end], type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise HotlensError(f"it does not fit its format ({error}); record it again") from None
    except RecursionError:
        raise HotlensError("its JSON is nested more deeply than the limit") from None
    except (msgspec.DecodeError, ValueError) as error:
        cause = f"its JSON is cut or damaged ({error})"
        raise HotlensError(f"{cause}; wait for the profiler to finish, or copy it again") from None


def json_start(text: str) -> int:
    """Find a document below a title or a program's output, but not one that a page quotes."""
    if first := re.match(r"(\s*)[{[]\s*[\"{[]", text):
        return first.end(1)
    found = re.search(r'\{\s*"', text) and re.search(rf"(?m)^[ \t]*{_START}", text)  # That is slow.
    return found.start() if found and not is_quoting(text[: found.start()]) else 0


def json_part(text: str) -> str:
    """Return the head of a file from where its JSON starts."""
    return text[json_start(text) :].lstrip()


def passed_over(text: str, where: str) -> list[Problem]:
    """Account for the text ``above`` or ``below`` a document."""
    if where == "below" and re.search(rf"(?m)^[ \t]*{_START}", text):
        return [Problem("it holds several JSON documents, and only the first was read", "split it")]
    n_lines = sum(bool(line.strip()) for line in text.split("\n"))
    cause = f"passed over {counted(n_lines, 'line')} {where} the JSON"
    return [Problem(cause, severity="note")] if n_lines else []
