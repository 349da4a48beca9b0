"""Abbreviations: the shapes of a unit's entries, compiled so that most are skipped in one step."""

import re
from collections.abc import Iterator
from functools import lru_cache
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

TAG_INLINED_SUBROUTINE, TAG_SUBPROGRAM = 0x1D, 0x2E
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
        #: Where the four bytes that lead to the next sibling are, if that is fixed.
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
                    self.sibling_at = Layout(stored_forms, encoding).size
                self._stored.append(attribute)
                stored_forms.append(form)
        self.layout = Layout(stored_forms, encoding)
        self.has_addresses = AT_HIGH_PC in self.forms or AT_RANGES in self.forms

    def read(self, data: bytes, position: int) -> tuple[Values, int]:
        """Return an entry's values and the position after them."""
        stored, position = self.layout.read(data, position)
        values = dict(zip(self._stored, stored))  # noqa: B905 (a keyword slows the call down)
        if self._constants:
            values.update(self._constants)
        return values, position


def read_table(section: bytes, offset: int, encoding: Encoding) -> dict[int, Abbreviation]:
    """Return a unit's abbreviations by code."""
    return {code: _compile(text, encoding) for code, text in _declarations(section, offset)}


def read_one(section: bytes, offset: int, encoding: Encoding, code: int) -> Abbreviation:
    for found, text in _declarations(section, offset):
        if found == code:
            return _compile(text, encoding)
    raise KeyError(code)


def _declarations(section: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    while found := _DECLARATION.match(section, offset):
        yield uleb(section, offset)[0], found[2]
        offset = found.end()


#: A compiler's units have most of their abbreviations in common.
_compile = lru_cache(maxsize=8192)(Abbreviation)
