"""Assembles the product's `.s` files. Run it as a module to write the `.json` files anew."""

import json
import subprocess
import tempfile
import textwrap
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tests.support import REPOSITORY

SOURCES = sorted((REPOSITORY / "server/hotlens/workflows/tracing/x86_64").glob("*.s"))


def assembled(source):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "code.o")
        subprocess.run(["as", "--64", source, "-o", output], check=True)
        with output.open("rb") as file:
            elf = ELFFile(file)
            assert not elf.get_section_by_name(".rela.text"), "the code must run at any address"
            symbols = elf.get_section_by_name(".symtab").iter_symbols()
            return {
                "symbols": {s.name: s["st_value"] for s in symbols if s.name},
                "code": textwrap.wrap(elf.get_section_by_name(".text").data().hex(), 96),
            }


if __name__ == "__main__":
    for source in SOURCES:
        text = json.dumps(assembled(source), indent=1, sort_keys=True)
        source.with_suffix(".json").write_text(text + "\n")
