"""perf script pads its fields, so a line's indentation depends on the values in it."""

import pytest

from tests.profiles.reading import read, saved, stacks

#: Each starts with two spaces, as the line that ``-F +srcline`` adds does.
FIELDS = [
    f"{952:5}.146420: ",
    f"{123:5} ",
    f"{12345:7} ",
    f"{12345:7}/{12346:<7} ",
    f"{12345678:10} ",
    f"{'cycles':>8}: ",
]


def three_times(tmp_path, sample):
    return read(saved(tmp_path, 3 * sample))


@pytest.mark.parametrize("fields", FIELDS)
@pytest.mark.parametrize("source", ["", "  ??:0\n", "  a.c:?\n", "  a[1273]\n"])
def test_chains_stay_apart(tmp_path, fields, source):
    chain = "".join(
        f"\t{address:16x} {name}+0x10 ([kernel.kallsyms])\n{source}"
        for address, name in [(0xFFFFFFFF81000010, "inner"), (0xFFFFFFFF81000110, "outer")]
    )
    facts = three_times(tmp_path, f"{fields}\n{chain}\n")
    assert stacks(facts, "samples") == {"inner outer": 3}


@pytest.mark.parametrize("fields", [*FIELDS, f"{'fourteen-chars':>16} "])
def test_a_symbol_that_ends_like_a_source_line(tmp_path, fields):
    line = f"{fields} {0x7F0000000020:16x} JS:*f /a.js:1\n"
    facts = read(saved(tmp_path, 3 * line), format="perf-script")
    assert sum(len(samples.stack) for samples in facts.samples) == 3


def test_a_command_whose_name_is_hexadecimal(tmp_path):
    frame = f"{0xFFFFFFFF81000010:16x} copy+0x10 ([kernel.kallsyms])"
    facts = three_times(tmp_path, f"{'dd':>16} {71:5} {25:10} cycles:  {frame}\n")
    assert stacks(facts, "count") == {"copy": 75}
    assert facts.run.threads == {71: "dd"}


def test_a_data_address_is_no_thread(tmp_path):
    frame = f"{0xFFFFFFFF81000010:16x} copy+0x10 ([kernel.kallsyms])"
    facts = three_times(tmp_path, f"{0x404010:16x} {frame}\n")
    assert stacks(facts, "samples") == {"copy": 3}
    assert facts.samples[0].thread is None
