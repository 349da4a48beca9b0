import functools
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import program

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def tracing():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("tracing needs x86-64 Linux")


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Return a function that compiles one of the programs, once for each set of flags."""

    @functools.cache
    def compiled(source, *flags, compiler=None):
        compiler = program(compiler or ("g++" if source.endswith(".cpp") else "gcc"))
        output = tmp_path_factory.mktemp("build") / Path(source).stem
        command = [compiler, "-O2", "-g", "-pthread", *flags, PROGRAMS / source, "-o", output]
        subprocess.run(command, check=True)
        return output

    return compiled
