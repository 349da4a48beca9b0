"""Compiling an agent, once for each version of its source."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from hotlens.index.folders import cache_folder
from hotlens.model.problems import HotlensError

_FLAGS = ("-O2", "-g", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread")


def compiled(source: Path, flags: Sequence[str] = ()) -> Path:
    """Return the library of a C file, which may include the headers beside it."""
    texts = [path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h")))]
    identity = repr((texts, _FLAGS, platform.machine(), platform.libc_ver())).encode()
    library = cache_folder() / f"{source.stem}-{hashlib.sha256(identity).hexdigest()[:16]}.so"
    if library.is_file():
        return library
    named = shlex.split(os.environ.get("CC", ""))
    choices = [named] if named else [["cc"], ["gcc"], ["clang"]]
    if not (compiler := next((each for each in choices if shutil.which(each[0])), None)):
        raise HotlensError(
            f"the tracer is compiled on first use, and there is no C compiler ({choices[0][0]}); "
            "install one (Debian: `apt install gcc`), or name it in CC"
        )
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        built = Path(folder, library.name)
        # Its lines are a system library's, whichever folder is the workspace.
        outside = f"-fdebug-prefix-map={source.parent}=/usr/lib/hotlens"
        arguments = [*compiler, *_FLAGS, *flags, outside, str(source), "-o", str(built), "-ldl"]
        done = subprocess.run(arguments, capture_output=True, text=True, errors="replace")
        if done.returncode or not built.is_file():
            raise HotlensError(
                f"{compiler[0]} could not compile the tracer; it needs the headers of libc and "
                f"Linux (Debian: `apt install libc6-dev`)\n{done.stderr[-2000:]}"
            )
        return built.replace(library)


def jvm_agent(command: Sequence[str]) -> Path | None:
    """Return None without a JDK. The headers of any one serve every JVM."""
    programs = filter(None, map(shutil.which, [*command[:1], "java", "javac"]))
    homes = [os.environ.get("JAVA_HOME"), *(Path(p).resolve().parent.parent for p in programs)]
    for home in filter(None, [*homes, *sorted(glob("/usr/lib/jvm/*"))]):
        if (headers := Path(home, "include")).joinpath("jvmticmlr.h").is_file():
            return compiled(
                Path(__file__).with_name("jvm.c"), [f"-I{headers}", f"-I{headers}/linux"]
            )
    return None
