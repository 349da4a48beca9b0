"""The ELF files of `perf inject --jit`, whose line tables are unlike any compiler's."""

import subprocess

from tests.support import ask, program, self_costs


def test_injected_code_has_the_lines_of_its_jitdump(workspace):
    root, perf = workspace("jitdump-moves"), program("perf")
    for command in (
        [program("gcc"), "-O1", "src/calc.c", "-o", "calc"],
        [perf, "record", "-Nk", "mono", "-e", "cpu-clock:u", "-o", "raw.data", "./calc"],
        [perf, "--buildid-dir", root / "ids", "inject", "-ji", "raw.data", "-o", "injected.data"],
    ):
        subprocess.run(command, cwd=root, check=True, capture_output=True)
    direct, injected = (
        self_costs(ask(root, "lines", "--only", name)["lines"])
        for name in ("raw.data", "injected.data")
    )
    assert len(direct) >= 5
    assert injected == direct
