"""Compiled code's lines as columns: in the cache, for later recordings, and in packs."""

import io
import shutil

import pytest

from hotlens.binary.dwarf.debug_info import DebugInfo
from hotlens.formats.pack import Header, codec, read_header
from hotlens.index.line_index import LineIndex
from hotlens.model.code import Code
from hotlens.model.facts import Facts
from hotlens.model.frames import SourceLine
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import FoundBinary
from tests.binary.test_dwarf import WORDSTATS, opened
from tests.support import DATA


def look_up(binary, chosen):
    index = LineIndex(FoundBinary(str(binary), str(binary), True), lambda share: None)
    symbols = index.program.symbols()[chosen]
    addresses = {s.address + s.size // 2: s for s in symbols} | {1: None}
    codes, lines = index.look_up(symbols, addresses, is_whole=True)
    return [codes[symbol] for symbol in symbols], {a: lines[a] for a in addresses}


def afresh(binary, codes, lines):
    program = opened(binary)
    symbols = [program.symbol_at(code.address) for code in codes]
    return program.codes(symbols), dict(zip(lines, program.lines_at(list(lines)), strict=True))


def test_later_recordings_read_only_new_functions(tmp_path, monkeypatch):
    binary = shutil.copy(WORDSTATS, tmp_path)
    look_up(binary, slice(0, None, 2))
    mixed = look_up(binary, slice(None))
    assert any(len(stack) > 2 for stack in mixed[1].values())
    assert mixed == afresh(binary, *mixed)
    monkeypatch.delattr(DebugInfo, "stacks_at")
    assert look_up(binary, slice(None)) == mixed


def test_another_build_at_the_same_path_has_its_own_lines(tmp_path):
    binary = shutil.copy(WORDSTATS, tmp_path)
    look_up(binary, slice(None))
    shutil.copy(DATA / "chopstix-ledger/ledger", binary)
    found = look_up(binary, slice(None))
    assert found == afresh(binary, *found)


def packed_and_read(codes):
    file = io.BytesIO()
    codec.write_pack(file, Header(format="perf", kind="cpu", date=1), Facts(codes=codes))
    file.seek(0)
    return codec.read_facts(file, read_header(file))


def test_a_pack_keeps_the_lines_of_its_codes_and_of_no_others():
    programs = opened(WORDSTATS), opened(DATA / "chopstix-ledger/ledger")
    first, second = (program.codes(program.symbols()) for program in programs)
    plain = Code(name="kernel", kind="jit", stacks=[(SourceLine("k.cpp", 3),)])
    codes = [*first[::3], plain, *second, *first[1::3]]
    facts = packed_and_read(codes)
    assert facts.codes == codes
    lines = {line for code in codes for stack in code.stacks for line in stack}
    named = {line for found in facts.lines_by_file().values() for line in found}
    assert named == {x for x in (*lines, *(code.definition for code in codes)) if x and x.file}
    assert facts.files() == sorted({line.file for line in lines} - {""})
    texts = next(code for code in facts.codes if code.origins).stacks.table.texts
    assert {*texts, "k.cpp"} == {text for line in lines for text in (line.file, line.function)}


@pytest.mark.parametrize(
    ("column", "value"), [("caller", 0), ("caller", -7), ("file", 1 << 30), ("function", -1)]
)
def test_a_damaged_table_is_refused(monkeypatch, column, value):
    program = opened(WORDSTATS)
    codes, tabled = codec.take_stacks(program.codes(program.symbols()))
    getattr(tabled.table, column)[0] = value
    monkeypatch.setattr(codec, "take_stacks", lambda _: (codes, tabled))
    with pytest.raises(HotlensError, match="table of lines does not fit"):
        packed_and_read(codes)
