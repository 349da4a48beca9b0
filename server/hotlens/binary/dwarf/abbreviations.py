"""Abbreviations: the shapes of a unit's entries, compiled so that most are skipped in one step."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from hotlens.binary.dwarf.encoding import (
    FORM_FLAG_PRESENT,
    FORM_IMPLICIT_CONST,
    FORM_REF4,
    Encoding,
    Layout,
    sleb,
    uleb,
)

TAG_INLINED_SUBROUTINE, TAG_SUBPROGRAM, TAG_PARTIAL_UNIT = 0x1D, 0x2E, 0x3C
#: DWARF 5's and GNU's.
TAGS_CALL_SITE = (0x48, 0x4109)
AT_SIBLING, AT_NAME, AT_STMT_LIST, AT_LOW_PC, AT_HIGH_PC = 0x01, 0x03, 0x10, 0x11, 0x12
AT_COMP_DIR, AT_ABSTRACT_ORIGIN, AT_DECL_FILE, AT_DECL_LINE = 0x1B, 0x31, 0x3A, 0x3B
AT_DECLARATION, AT_SPECIFICATION, AT_RANGES = 0x3C, 0x47, 0x55
AT_CALL_FILE, AT_CALL_LINE, AT_LINKAGE_NAME = 0x58, 0x59, 0x6E
AT_STR_OFFSETS_BASE, AT_ADDR_BASE, AT_RNGLISTS_BASE, AT_DWO_NAME = 0x72, 0x73, 0x74, 0x76
AT_GNU_DWO_ID, AT_GNU_RANGES_BASE = 0x2131, 0x2132
#: Extensions that later became standard: MIPS_linkage_name, GNU_dwo_name and GNU_addr_base.
_STANDARD = {0x2007: AT_LINKAGE_NAME, 0x2130: AT_DWO_NAME, 0x2133: AT_ADDR_BASE}

_LEB = rb"[\x80-\xff]{0,19}+[\x00-\x7f]"
#: A code, then a tag, a flag, and attributes with forms; most of those take one byte each.
_DECLARATION = re.compile(
    rb"(?!\0)(%s)(%s[\x00\x01](?>(?:[\x01-\x7f][\x00-\x20\x22-\x7f]|(?!\0)%s\x21?+%s)*)\0\0)"
    % ((_LEB,) * 4)
)

#: An entry's attribute values by attribute.
Values = dict[int, Any]


class Abbreviation:
    def __init__(self, declaration: bytes, encoding: Encoding) -> None:
        self.tag, position = uleb(declaration, 0)
        self.has_children = bool(declaration[position])
        self.forms: dict[int, int] = {}
        self._constants: Values = {}
        self._stored: list[int] = []
        stored_forms: list[int] = []
        #: What precedes the four bytes that lead to the next sibling, and its size if fixed.
        self.to_sibling: Layout | None = None
        self.sibling_at: int | None = None
        position += 1
        while declaration[position]:
            attribute, position = uleb(declaration, position)
            attribute = _STANDARD.get(attribute, attribute)
            form, position = uleb(declaration, position)
            self.forms[attribute] = form
            if form == FORM_IMPLICIT_CONST:
                self._constants[attribute], position = sleb(declaration, position)
            elif form == FORM_FLAG_PRESENT:
                self._constants[attribute] = 1
            else:
                if attribute == AT_SIBLING and form == FORM_REF4:
                    self.to_sibling = Layout(stored_forms, encoding)
                    self.sibling_at = self.to_sibling.size
                self._stored.append(attribute)
                stored_forms.append(form)
        self.layout = Layout(stored_forms, encoding)
        self.has_addresses = AT_HIGH_PC in self.forms or AT_RANGES in self.forms

    def read(self, data: bytes, position: int) -> tuple[Values, int]:
        """Return an entry's values and the position after them."""
        stored: Sequence[Any]
        if fixed := self.layout.fixed:
            stored, position = fixed.unpack_from(data, position), position + fixed.size
        else:
            stored, position = self.layout.read(data, position)
        values = dict(zip(self._stored, stored))  # noqa: B905 (a keyword slows the call down)
        if self._constants:
            values.update(self._constants)
        return values, position


class Table(dict[int, Abbreviation]):
    """Abbreviations by code. Most are never met, so each is compiled when it first is."""

    def __init__(self, section: bytes, offset: int, encoding: Encoding) -> None:
        self._encoding = encoding
        self._matches = iter(_DECLARATION.scanner(section, offset).match, None)  # type: ignore[attr-defined]
        self._texts: dict[bytes, bytes] = {}

    def __missing__(self, code: int) -> Abbreviation:
        texts, spelt = self._texts, _spelt(code)
        while spelt not in texts and (
            more := dict(map(re.Match.groups, islice(self._matches, 16)))
        ):
            texts |= more
        if spelt not in texts:  # A number may be padded.
            texts |= {_spelt(uleb(padded, 0)[0]): text for padded, text in texts.items()}
        shape = self[code] = _compile(texts[spelt], self._encoding)
        return shape


@lru_cache(maxsize=4096)
def _spelt(code: int) -> bytes:
    return bytes([code]) if code < 0x80 else bytes([code & 0x7F | 0x80]) + _spelt(code >> 7)


#: A compiler's units have most of their abbreviations in common.
_compile = lru_cache(maxsize=8192)(Abbreviation)
