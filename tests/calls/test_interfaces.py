"""Types in damaged debug information."""

import re
import subprocess

import pytest

from hotlens.binary.interfaces import interface_of
from hotlens.model.problems import HotlensError
from hotlens.model.recordings import FoundBinary
from tests.support import program

SOURCE = """
typedef int count;
struct list { count cells[2]; struct list *next; };
int first(struct list *list) { return list->cells[0]; }
int main(void) { struct list one = {{1, 2}, 0}; return first(&one) - 1; }
"""


def built(folder, tag="", target=""):
    """Make the first entry with one tag refer to the first with another, in gcc's assembly."""
    gcc = program("gcc")
    (folder / "a.c").write_text(SOURCE)
    subprocess.run([gcc, "-g", "-S", "-dA", "a.c"], cwd=folder, check=True)
    text = (folder / "a.s").read_text()
    if tag:
        offset = re.search(rf"DIE \((\w+)\) DW_TAG_{target}\)", text)[1]
        link = rf"(?s)(DW_TAG_{tag}\).*?)0x\w+(\s+\S+ DW_AT_type)"
        (folder / "a.s").write_text(re.sub(link, rf"\g<1>{offset}\2", text, count=1))
    subprocess.run([gcc, "a.s", "-o", "a"], cwd=folder, check=True)
    symbols = subprocess.check_output([program("nm"), "a"], cwd=folder, text=True)
    path = str(folder / "a")
    return FoundBinary(path, path, False), int(re.search(r"(\w+) T first", symbols)[1], 16)


def test_a_structure_may_point_to_itself(tmp_path):
    interface = interface_of(*built(tmp_path), ())
    members = interface.types[interface.pointed_to["list"]].members
    assert [(its.name, its.offset) for its in members] == [("cells", 0), ("next", 64)]


@pytest.mark.parametrize(
    ("tag", "target"),
    [
        ("typedef", "typedef"),
        ("pointer_type", "pointer_type"),
        ("array_type", "array_type"),
        ("typedef", "array_type"),
        ("member", "structure_type"),
        ("array_type", "structure_type"),
    ],
)
def test_a_type_that_is_made_of_itself_is_refused(tmp_path, tag, target):
    with pytest.raises(HotlensError, match=r"/a: its debug information is damaged.*itself"):
        interface_of(*built(tmp_path, tag, target), ())
