"""Function names: demangled, shortened for display, and matched with what a user types."""

import re
from functools import lru_cache

#: How C++ and Rust symbols start.
MANGLED = ("_Z", "_R")
#: What compilers append to the copies and parts of a function.
_SUFFIX = re.compile(
    r"(?:\.(?:cold|part|isra|constprop|llvm|lto_priv|__uniq|localalias|specialized)(?:\.\d+)*)+$"
)
#: The same, as demanglers spell it.
_CLONE = re.compile(r" \[clone \.[\w.]+\]")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"(?:(?<=::)_|^_)?\$(SP|BP|RF|LT|GT|LP|RP|C|u[0-9a-f]{2,4})\$")
_RUST_CHARACTERS = dict(
    zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True)
)
_TOKEN = re.compile(
    r"\(anonymous namespace\)|\[abi:\w+\]|->|(?:::)?<impl |::<| <"
    r"|\boperator(?:\(\)|\[\]|<=>|<<=?(?![\w:])|>>=?|->\*?|[<>]=?| (?:new|delete)(?:\[\])?| )"
    r"|\w+|."
)
_CLOSERS = {"<": ">", " <": ">", "::<": ">", "<impl ": ">", "::<impl ": ">", "(": ")", "{": "}"}
#: Parameters or template arguments; Go's `(*T)` and Python's `<locals>` follow a dot.
_GROUP = re.compile(r"[^\s.][(<]|operator. <")
_QUALIFIERS = re.compile(r"(?<=\))(?: const| volatile| &&?)+(?=::|$)")
#: The demangler recurses, and its output can grow exponentially.
_LONGEST_SYMBOL = 16384


def demangle(symbol: str) -> str:
    """Return a C++ or Rust symbol's readable name, and any other name as it is.

    Copies and parts (``.cold``, ``.isra.0``) are named after the function that they came from.
    """
    name, at, version = symbol.partition("@")
    name = without_suffix(name)
    if name.startswith(MANGLED) and len(name) < _LONGEST_SYMBOL:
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


def readable(name: str) -> str:
    """Like ``demangle``, for a name that another tool printed, and that may be of any language."""
    if re.match(r"_Z[\dA-Za-z]|_R[A-Z]", name):
        return demangle(name)
    if _RUST_HASH.match(name, max(len(name) - 19, 0)):
        return _RUST_ESCAPE.sub(_unescape, name[:-19].replace("..", "::"))
    return _CLONE.sub("", name)


def without_suffix(symbol: str) -> str:
    """Return the symbol of the function that a compiler's copy or part came from."""
    return _SUFFIX.sub("", symbol) if "." in symbol else symbol


@lru_cache(maxsize=65536)
def short_name(name: str) -> str:
    """Drop the return type, the template arguments and the parameters of a demangled name."""
    name = _CLONE.sub("", name)
    name = without_suffix(name) if ")." in name else name
    is_foreign = "::" not in name and re.search(r":\d", name)  # It carries a location.
    return name if is_foreign or not _GROUP.search(name) else _without_groups(name) or name


def matches(query: str, name: str, symbol: str = "") -> bool:
    """Say whether a query is the symbol, or the name with or without parameters and scopes."""
    if query in (name, symbol) or (symbol and query == without_suffix(symbol)):
        return bool(query)
    last_word = re.search(r"\w+", query.partition("(")[0].rpartition("::")[2])
    if last_word and last_word[0] not in name:
        return False
    unqualified = _QUALIFIERS.sub("", _CLONE.sub("", name))
    wanted = " ?".join(map(re.escape, re.findall(r"\w+|\S", query))) or "^$"
    # The name may follow a scope or a C++ return type, but not the end of the parameters.
    start = r"(?:^|::|(?<!\)) )" if "(" in name else "(?:^|::)"
    pattern = re.compile(f"{start}{wanted}$")
    spellings = (name, unqualified, _without_parameters(unqualified), short_name(name))
    return any(map(pattern.search, spellings))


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
    kept_depth, is_conversion = 0, False
    for token in _TOKEN.findall(_QUALIFIERS.sub("", name)):
        # In parentheses, `<` may mean less than.
        if token in _CLOSERS and (closers[-1:] != [")"] or token == "("):
            if not closers:  # Rust's `<T as Trait>::f` and `{{closure}}` are part of the name.
                is_type = "impl" in token or (token == "<" and not kept)
                kept_depth = 2 if token == "{" else int(is_type)
            closers.append(_CLOSERS[token])
        if closers:
            if len(closers) <= kept_depth:
                kept.append(token)
            if token == closers[-1]:
                closers.pop()
        elif token == " " and not is_conversion:
            kept = []  # That was the return type.
        elif not token.startswith("[abi:"):
            is_conversion = is_conversion or token == "operator "
            kept.append(token)
    return "".join(kept)
