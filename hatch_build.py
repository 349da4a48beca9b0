"""Compiles the DWARF helper into the package. Without a C compiler, Hotlens is only slower."""

import os
import shlex
import subprocess
import zlib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileHelper(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "server/hotlens/binary/dwarf/scan.c")
        library = source.with_name(f"scan-{zlib.crc32(source.read_bytes()):x}.so")
        draft, compiler = (
            source.with_name("scan-draft.so"),
            shlex.split(os.environ.get("CC") or "cc"),
        )
        try:
            subprocess.run([*compiler, "-O2", "-shared", "-fPIC", source, "-o", draft], check=True)
            draft.replace(library)  # An editable install may be running.
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"the DWARF helper was not compiled: {error}")
            return
        for stale in set(source.parent.glob("scan-*.so")) - {library}:
            stale.unlink()
        build_data["artifacts"].append(library.relative_to(self.root).as_posix())
