"""Function names: demangled, shortened for display, and matched with what a user types."""

import re
from functools import lru_cache

#: What compilers append to the copies and parts of a function.
_SUFFIX = re.compile(
    r"(?:\.(?:cold|part|isra|constprop|llvm|lto_priv|__uniq|localalias|specialized)(?:\.\d+)*)+$"
)
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"(?:(?<=::)_|^_)?\$(SP|BP|RF|LT|GT|LP|RP|C|u[0-9a-f]{2,4})\$")
_RUST_CHARACTERS = dict(
    zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True)
)
_TOKEN = re.compile(
    r"\(anonymous namespace\)|\[abi:\w+\]|->"
    r"|\boperator(?:\(\)|\[\]|<=>|<<=?(?![\w:])|>>=?|->\*?|[<>]=?| (?:new|delete)(?:\[\])?| )"
    r"|[<>(){} ]|\w+|."
)
_QUALIFIERS = re.compile(r"(?<=\))(?: const| volatile| &&?)+(?=::|$)")
#: The demangler recurses, and its output can grow exponentially.
_LONGEST_SYMBOL = 16384


def demangle(symbol: str) -> str:
    """Return a C++ or Rust symbol's readable name, and any other name as it is.

    Copies and parts (``.cold``, ``.isra.0``) are named after the function that they came from.
    """
    name, at, version = symbol.partition("@")
    name = without_suffix(name)
    if name.startswith(("_Z", "_R")) and len(name) < _LONGEST_SYMBOL:
        import pycxxfilt

        try:
            name = pycxxfilt.demangle(name) or name
        except ValueError:
            return symbol
        if _RUST_HASH.match(name, len(name) - 19):
            name = _RUST_ESCAPE.sub(_unescape, name[:-19].replace("..", "::"))
    elif at and version != "plt" and not version.lstrip("@")[:1].isupper():
        return symbol  # No symbol version: the name is from another language.
    return f"{name}@plt" if version == "plt" else name


def without_suffix(symbol: str) -> str:
    """Return the symbol of the function that a compiler's copy or part came from."""
    return _SUFFIX.sub("", symbol) if "." in symbol else symbol


@lru_cache(maxsize=65536)
def short_name(name: str) -> str:
    """Drop the return type, the template arguments and the parameters of a demangled name."""
    if not re.search(r"[\w>\])'][(<]|operator", name) or name.startswith("("):
        return _without_groups(name) if name.startswith("(anonymous namespace)") else name
    if "::" not in name and re.search(r"\.\(\*|\.<|:\d+", name):
        return name  # Go's methods, Python's `f.<locals>.g`, and names that carry a location.
    return _without_groups(name) or name


def matches(query: str, name: str, symbol: str = "") -> bool:
    """Say whether a query is the symbol, or the name with or without parameters and scopes."""
    if query in (name, symbol) or (symbol and query == without_suffix(symbol)):
        return bool(query)
    last_word = re.search(r"\w+", query.partition("(")[0].rpartition("::")[2])
    if last_word and last_word[0] not in name:
        return False
    unqualified = _QUALIFIERS.sub("", name)
    spellings = (name, unqualified, _without_parameters(unqualified), short_name(name))
    parts = map(re.escape, re.findall(r"\w+|\S", query))
    pattern = re.compile(r"(?:^|::| )" + " ?".join(parts) + "$")
    return bool(query.strip()) and any(
        (found := pattern.search(spelling)) and _starts_name(spelling, found.start())
        for spelling in spellings
    )


def _starts_name(spelling: str, position: int) -> bool:
    """A space starts a name only after a C++ return type."""
    return spelling[position] != " " or "(" in spelling or "<" in spelling


def _unescape(escape: re.Match[str]) -> str:
    return _RUST_CHARACTERS.get(escape[1]) or chr(int(escape[1][1:], 16))


def _without_parameters(name: str) -> str:
    depth = 0
    for position in range(len(name) - 1, 0, -1) if name.endswith(")") else ():
        depth += (name[position] == ")") - (name[position] == "(")
        if depth == 0:
            return name[:position]
    return name


def _without_groups(name: str) -> str:
    kept: list[str] = []
    closers: list[str] = []
    #: Rust's ``<T as Trait>::f`` and ``{{closure}}`` are part of the name.
    is_kept = is_operator = False
    for token in _TOKEN.findall(_QUALIFIERS.sub("", name)):
        if token in "<({":
            if not closers:
                is_kept = token == "{" or (token == "<" and (not kept or kept[-1] == ":"))
                is_kept = is_kept and not (token == "<" and kept and "<impl " not in name)
            if token != "<" or closers[-1:] != [")"]:  # In parentheses, it may mean less than.
                closers.append({"<": ">", "(": ")", "{": "}"}[token])
        if closers:
            if is_kept and len(closers) <= 1 + (closers[0] == "}"):
                kept.append(token)
            if token == closers[-1]:
                closers.pop()
        elif token == " " and not is_operator:
            kept = []  # That was the return type.
        elif not token.startswith("[abi:"):
            is_operator = is_operator or token == "operator "
            kept.append(token)
    return "".join(kept).removesuffix("::").replace("::::", "::")
