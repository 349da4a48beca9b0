"""Which definitions a function's name may stand for.

Without the compiler an alias or a macro may be any type, so a definition is ruled out only by what
is certain, and one is preferred only if it spells the very same signature.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from hotlens.source.definitions import ANONYMOUS, LAMBDA, Definition, ParsedSource

_TOKEN = re.compile(
    r"\(anonymous namespace\)|::|->|\.\.\.|'lambda\d*'"
    r"|operator\b(?:\(\)|\[\]|<=>|<<=?(?![\w:])|>>=?|->\*?|[<>]=?| (?:new|delete)(?:\[\])?"
    r'|"" ?\w+|[-+*/%^&|~!=,]+)?|[~$]?\w+|\S'
)
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
_LAMBDA = re.compile(r"\$_\d+$|'lambda|\{ ?lambda")
_WORD = re.compile(r"~?(?!operator\b)(\w+)")
#: Most names have no template, lambda, operator or qualifier, and need not be taken apart.
_SIMPLE = re.compile(r"((?:(?!operator\b)\w+::)*~?(?!operator\b)\w+)(\([\w:*&, ]*\))( const)?")
_IGNORED = frozenset(
    "struct class enum union typename volatile register restrict __restrict __restrict__".split()
)
_BUILTIN = frozenset(
    "void bool char short int long signed unsigned float double wchar_t char8_t char16_t char32_t "
    "__int128".split()
)
_SIGNED, _UNSIGNED = (
    ("int", "long", "long long"),
    ("unsigned", "long unsigned", "long long unsigned"),
)
#: The types that standard aliases stand for on one platform or another.
_ALIASES = {
    "int8_t": ("char signed",),
    "uint8_t": ("char unsigned",),
    "int16_t": ("short",),
    "uint16_t": ("short unsigned",),
    "int32_t": _SIGNED[:2],
    "uint32_t": _UNSIGNED[:2],
    "int64_t": _SIGNED[1:],
    "uint64_t": _UNSIGNED[1:],
    "size_t": _UNSIGNED,
    "ptrdiff_t": _SIGNED,
    "string": ("basic_string", "string"),
    "string_view": ("basic_string_view",),
}
_DIFFERENT, _POSSIBLE, _SAME = range(3)


class Signature(NamedTuple):
    """A demangled name, in the terms of a ``Definition``."""

    scopes: tuple[str, ...]
    name: str
    #: None for a C name.
    parameters: tuple[str, ...] | None = None
    qualifiers: frozenset[str] = frozenset()
    arguments: str = ""
    class_arguments: str = ""

    @property
    def word(self) -> str:
        """Return an identifier that the defining file must spell."""
        words = map(_WORD.fullmatch, reversed((*self.scopes, self.name)))
        return next((word[1] for word in words if word), "operator")


def signature_of(demangled: str) -> Signature:
    if not demangled.endswith((")", "const", "&", "volatile")):
        return Signature((), demangled)
    if simple := _SIMPLE.fullmatch(demangled):
        *outer, word = simple[1].split("::")
        return Signature(
            tuple(outer), word, _listed(simple[2]), frozenset(["const"] if simple[3] else [])
        )
    #: Per part of the name: its word, template arguments and parameters.
    parts, qualifiers, previous = [["", "", ""]], set[str](), "::"
    for token in _grouped(re.sub(r"\[abi:\w+\]", "", demangled)):
        part = parts[-1]
        if part[0] == "operator" and not part[2] and token[0] != "(":
            continue  # The type of a conversion.
        if token == "::":
            parts.append(["", "", ""])
            qualifiers.clear()
        elif token[0] == "<":
            part[1] = token
        elif token[0] == "(" and token != ANONYMOUS:
            part[2] = token
        elif part[2] and token in ("const", "volatile", "&"):
            qualifiers.add("&&" if previous == "&" else token)
        elif previous == "::":
            part[0] = token
        else:  # All before this was the return type.
            parts = [[token, "", ""]]
        previous = token
    *scopes, name = (LAMBDA if _LAMBDA.match(p[0]) else "".join(p[0].split()) for p in parts)
    scopes = [ANONYMOUS if its == ANONYMOUS.replace(" ", "") else its for its in scopes]
    outer = parts[-2][1] if scopes else ""
    qualifiers -= {"&"} if "&&" in qualifiers else set()
    parameters = _listed(parts[-1][2])
    return Signature(tuple(scopes), name, parameters, frozenset(qualifiers), parts[-1][1], outer)


class Definitions:
    """The definitions of some files, by name."""

    def __init__(self, sources: Mapping[str, ParsedSource]) -> None:
        self._sources = sources
        self._named: dict[str, list[Definition]] = defaultdict(list)
        self._scoped: dict[tuple[str, tuple[str, ...]], list[Definition]] = defaultdict(list)
        for source in sources.values():
            for definition in source.definitions:
                self._named[definition.name].append(definition)
                self._scoped[definition.name, definition.scopes[-1:]].append(definition)
        aliases = {name for source in sources.values() for name in source.aliases}
        self._classes = {name for source in sources.values() for name in source.classes} - aliases

    def matching(self, wanted: Signature) -> list[Definition]:
        """Return the definitions that fit a signature best."""
        named = self._named.get(wanted.name, [])
        if len(named) < 2:
            return [its for its in named if self._fit(its, wanted)]
        # Many classes share a method's name.
        if wanted.parameters is not None:
            named = self._scoped.get((wanted.name, wanted.scopes[-1:]), [])
        fits = {its: self._fit(its, wanted) for its in named}
        possible = {its: fit for its, fit in fits.items() if fit}
        best = max(possible.values(), default=None)
        found = [its for its, fit in possible.items() if fit == best]
        # Functions that are private to other files may have this very signature behind an alias.
        files = {its.file for its in found}
        found += [its for its in possible if its.is_internal and its.file not in files]
        return list({(its.file, its.line): its for its in found}.values())

    def _fit(self, definition: Definition, wanted: Signature) -> tuple[int, ...]:
        """Return how well a definition fits, the greater the better, or nothing if it cannot."""
        if wanted.parameters is None:
            # Its declaration in a header may be what gives it C linkage.
            is_plain = not (definition.scopes or definition.is_internal) and not definition.template
            return (_SAME,) if definition.has_c_linkage or is_plain else ()
        if not self._is_in_scope(definition, wanted):
            return ()
        if definition.has_c_linkage and not definition.is_internal:
            return ()
        if wanted.scopes[-1:] != (LAMBDA,) and (
            definition.qualifiers != wanted.qualifiers
            or (definition.template is None) != (not wanted.arguments)
        ):
            return ()
        bound = dict(zip(definition.template or (), _listed(wanted.arguments), strict=False))
        bound = {} if definition.arguments else bound
        fits = [self._list_fit(definition.parameters, wanted.parameters, definition, bound)]
        if definition.is_implicit and fits != [_SAME]:
            return ()
        for written, actual in (
            (definition.arguments, wanted.arguments),
            (definition.class_arguments, wanted.class_arguments),
        ):
            if not written:
                fits.append(_POSSIBLE)
                continue
            types = _listed(written)
            fits.append(self._list_fit(types, _listed(actual)[: len(types)], definition, {}))
        return () if _DIFFERENT in fits else tuple(reversed(fits))

    def _is_in_scope(self, definition: Definition, wanted: Signature) -> bool:
        """Namespaces go unspelt before ``Class::member`` if they are used, or have no name."""
        used = self._sources[definition.file].used_namespaces | {ANONYMOUS}
        written = list(definition.scopes)
        if wanted.scopes[-1:] != definition.scopes[-1:]:
            return False
        for scope in reversed(wanted.scopes):
            if written[-1:] == [scope]:
                written.pop()
            elif scope not in used:
                return False
        return not written

    def _list_fit(
        self,
        written: tuple[str, ...],
        actual: tuple[str, ...],
        definition: Definition,
        bound: dict[str, str],
    ) -> int:
        fits = [_SAME]
        if written and written[-1].endswith("...") and actual[-1:] != ("...",):
            written, actual, fits = written[:-1], actual[: len(written) - 1], [_POSSIBLE]
        if len(written) != len(actual):
            return _DIFFERENT
        for one, other in zip(written, actual, strict=True):
            fits.append(self._type_fit(one, other, definition.generic_names, bound))
        return min(fits)

    def _type_fit(
        self, written: str, actual: str, generic: frozenset[str], bound: dict[str, str]
    ) -> int:
        one, other = _type(written, bound) if bound else _plain_type(written), _plain_type(actual)
        if not one or not other:
            return _POSSIBLE
        is_same = other.base in _ALIASES.get(one.base, (one.base,))
        is_builtin = _BUILTIN.issuperset(one.base.split())
        is_known = is_builtin or one.base in _ALIASES or one.base in self._classes
        if one.base in generic or not (is_same or is_known):
            if one.base[:1].isdigit() and other.base[:1].isdigit():
                return _DIFFERENT
            marks = one.shape.replace("c", "").replace("&&", "&")
            return _POSSIBLE if other.shape.replace("c", "").endswith(marks) else _DIFFERENT
        if not is_same or one.shape != other.shape:
            return _DIFFERENT
        types = _listed(one.arguments)
        pairs = zip(types, _listed(other.arguments), strict=False)
        return min((self._type_fit(*pair, generic, bound) for pair in pairs), default=_SAME)


class _Type(NamedTuple):
    #: The last word of its name, or the sorted words of a built-in type.
    base: str
    arguments: str
    #: ``c`` for const, ``*`` and ``&``, from the inside out.
    shape: str


@lru_cache(maxsize=4096)
def _plain_type(spelt: str) -> _Type | None:
    return _type(spelt, {})


def _type(spelt: str, bound: Mapping[str, str]) -> _Type | None:
    """Return None for what is too involved to compare, such as a pointer to a function."""
    tokens = [new for old in _grouped(spelt) for new in _substituted(old, bound)]
    words: list[str] = []
    arguments = shape = previous = ""
    for token in tokens:
        if token[0] == "(" and token != ANONYMOUS:
            return None
        if token[0] in "*&[":
            shape += "&" if token == "&" else "*"
        elif token == "const":
            shape += "" if shape.endswith("c") else "c"
        elif token[0] == "<":
            arguments = token
        elif token == "::":
            words, arguments = [], ""
        elif token not in _IGNORED:
            words.append(re.sub(r"^(\d+)[ul]*$", r"\1", token))
        previous = token
    if not words or previous == "::" or (len(words) > 1 and not _BUILTIN.issuperset(words)):
        return None
    # A reference to a reference, which comes of substitution, is not worth collapsing.
    if bound and "&&" in shape.replace("c", "") and tokens != list(_grouped(spelt)):
        return None
    if len(words) > 1 or words == ["signed"]:
        implied = ("int",) if "char" in words else ("int", "signed")
        words = sorted(word for word in words if word not in implied) or ["int"]
    return _Type(" ".join(words), arguments, shape.removesuffix("c"))


def _substituted(token: str, bound: Mapping[str, str]) -> list[str]:
    if token not in bound:
        return [token]
    tokens = _grouped(bound[token])
    # `const T` with a pointer for T is not what the words say when they are put in a row.
    return ["()"] if "*" in tokens or "&" in tokens else tokens


def _grouped(text: str) -> list[str]:
    """Split into tokens, of which all between a pair of brackets makes one."""
    tokens, closers, start = [], list[str](), 0
    for found in _TOKEN.finditer(text):
        token = found[0]
        start = start if closers else found.start()
        # In parentheses, `<` may mean less than.
        if token in _CLOSERS and (token != "<" or closers[-1:] != [")"]):
            closers.append(_CLOSERS[token])
        elif closers[-1:] == [token]:
            closers.pop()
        if not closers:
            tokens.append(text[start : found.end()])
    return tokens


@lru_cache(maxsize=4096)
def _listed(group: str) -> tuple[str, ...]:
    """Return the items between a pair of brackets."""
    items: list[list[str]] = [[]]
    for token in _grouped(group[1:-1]):
        items.append([]) if token == "," else items[-1].append(token)
    return tuple(" ".join(item) for item in items if item)
