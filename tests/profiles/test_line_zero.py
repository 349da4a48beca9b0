import pytest

from hotlens.binary.elf import Elf
from tests.binary.building import NATIVE, call, opened, tool
from tests.profiles.perf_writer import PerfData
from tests.support import answer

SOURCE = 'int main(void) { asm volatile("nop; .loc 1 0; nop; .loc 1 1"); }\n'


@pytest.mark.skipif(not NATIVE, reason="its nop is one byte")
def test_own_code_on_line_0_is_not_said_to_be_outside(tmp_path):
    (tmp_path / "app.c").write_text(SOURCE)
    call(tool("clang"), "-gdwarf-4", "-O2", "app.c", "-o", "app", cwd=tmp_path)
    (main,) = opened(tmp_path / "app").symbols_named("main")
    text, data = Elf(str(tmp_path / "app")).section(".text"), PerfData()
    data.map(1, 7, 0x50000, str(tmp_path / "app"), size=0x50000)
    data.sample(2, 7, 0x50000 + main.address - text.address + text.offset)
    data.sample(3, 7, 0x50000 + main.address - text.address + text.offset + 1)
    (tmp_path / "perf.data").write_bytes(data.as_file())
    found = answer(tmp_path, "lines", "--metric", "samples")
    assert [(row["line"], row["self"]) for row in found["lines"]] == [(1, 1)]
    assert [(row["name"], row["reason"]) for row in found["unplaced"]] == [
        ("main", "the compiler gave its instructions no line")
    ]
