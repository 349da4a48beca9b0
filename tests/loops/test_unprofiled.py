"""Generated code with no recording, and compiling on request."""

import json
import os
import re
import subprocess
import time

import pytest

import hotlens
from hotlens.model.problems import HotlensError
from tests.lsp.client import EXTENDED, Client, eventually, path_of
from tests.support import document_of, program

SOURCE = """static inline int twice(int x) { return x * 2; }
int scaled(int x) {
    return twice(x) + 41;
}
int main(int argc, char **argv) { return argc; }
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "a.c").write_text(SOURCE)
    return tmp_path


def build(root, *flags, compiler="gcc"):
    subprocess.run(
        [program(compiler), "-O1", "-g", "../a.c", *flags], cwd=root / "build", check=True
    )


def edit(root, text):
    (root / "a.c").write_text(text)
    os.utime(root / "a.c", (time.time() + 5,) * 2)


def texts(root, target, **options):
    return " ".join(i["text"] for i in hotlens.open(root).code(target, **options)["instructions"])


def configure(root, command):
    entry = {"directory": str(root / "build"), "file": "../a.c", "command": command}
    (root / "build/compile_commands.json").write_text(json.dumps([entry]))


def compiled(root, file="a.c"):
    return document_of(["compile", root / file, "--root", root, "--json"])


@pytest.mark.parametrize(
    "flags", [["-o", "a"], ["-shared", "-fPIC", "-o", "a.so"], ["-c", "-ffunction-sections"]]
)
def test_a_line_is_found_in_any_build(root, flags, caplog):
    build(root, *flags)
    (built,) = (root / "build").iterdir()
    assert "0x29" in texts(root, "a.c:3") and "0x29" in texts(root, "scaled", only=built)
    assert not caplog.text


def test_an_inlined_function_opens_by_name(root):
    build(root, "-c", "-O0", "-Dinline=inline __attribute__((always_inline))")
    listed = hotlens.open(root).code("twice")["instructions"]
    assert listed and {i["frames"][0]["function"] for i in listed} == {"twice"}


def test_an_older_binary_is_said_to_be_and_its_lines_are_followed(root, caplog):
    build(root, "-o", "a")
    before = texts(root, "a.c:3")
    edit(root, "\n\n" + SOURCE)
    assert texts(root, "a.c:5") == before
    assert "build/a is older than a.c" in caplog.text


def test_lines_that_moved_unseen_are_not_shown(root, caplog):
    build(root, "-o", "a")
    edit(root, "\n\n" + SOURCE)
    with pytest.raises(HotlensError, match=r"build/a is older than a\.c"):
        texts(root, "a.c:5")
    assert not any(i["frames"] for i in hotlens.open(root).code("scaled")["instructions"])
    edit(root, SOURCE + "// more\n")
    assert "0x29" in texts(root, "a.c:3") and "may have moved" in caplog.text


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_bitcode_is_named(root, compiler):
    build(root, "-c", "-flto", compiler=compiler)
    with pytest.raises(HotlensError, match=r"a\.o is LTO bitcode.*hotlens compile a\.c"):
        texts(root, "a.c:3")


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_compiling_leaves_the_build_folder_alone_and_marks_changes(root, compiler):
    (root / "build/flags").write_text("-MD -MT a.o -MF a.d -save-temps")
    extras = "-Wp,-MMD,b.d -flto -gsplit-dwarf -fstack-usage --coverage -g0"
    configure(root, f"ccache {program(compiler)} -O2 @flags {extras} -o a.o -c ../a.c")
    before = sorted(root.rglob("*"))
    assert {each["name"] for each in compiled(root)["functions"]} >= {"scaled", "main"}
    assert sorted(root.rglob("*")) == before and "0x29" in texts(root, "a.c:3")

    edit(root, SOURCE.replace("41", "42"))
    changes = {each["name"]: (each["new"], each["removed"]) for each in compiled(root)["functions"]}
    assert (changes["scaled"], changes["main"]) == ((1, 1), (0, 0))
    listed = hotlens.open(root).code("scaled")["instructions"]
    assert ["0x2a" in each["text"] for each in listed] == [each["is_new"] for each in listed]

    edit(root, SOURCE.replace("41", "42") + "oops")
    with pytest.raises(HotlensError, match=r"a\.c does not compile"):
        compiled(root)
    assert "0x2a" in texts(root, "a.c:3")


@pytest.mark.parametrize(
    ("compiler", "output", "use"),
    [
        ("gcc", "../k.h.gch", "-Winvalid-pch -include ../k.h"),
        ("gcc", "p/k.h.gch", "-Ip -fpch-preprocess -include k.h"),
        ("clang-19", "p/k.h.pch", "-include-pch p/k.h.pch"),
        (
            "clang-19",
            "p/k.h.pch",
            "-Xclang -include-pch -Xclang p/k.h.pch -Xclang -include -Xclang ../k.h",
        ),
    ],
)
def test_a_precompiled_header_gives_way_to_its_text(root, compiler, output, use):
    """These are the ways of CMake and of Meson."""
    (root / "build/p").mkdir()
    (root / "k.h").write_text("#define K 41\n")
    (root / "a.c").write_text(SOURCE.replace("41", "K"))
    command = f"{program(compiler)} -O2 -g -c"
    subprocess.run([*command.split(), "../k.h", "-o", output], cwd=root / "build", check=True)
    entries = [
        {"file": "../k.h", "command": f"{command} ../k.h -o {output}", "output": output},
        {"file": "../a.c", "command": f"{command} {use} ../a.c"},
    ]
    entries = [{"directory": str(root / "build"), **each} for each in entries]
    (root / "build/compile_commands.json").write_text(json.dumps(entries))
    (root / "k.h").write_text("#define K 42\n")
    compiled(root)
    assert "0x2a" in texts(root, "a.c:3")


def test_of_several_configurations_the_optimised_one_is_compiled(root):
    entries = [
        {"directory": str(root), "file": "a.c", "command": f"{program('gcc')} {level} -c a.c"}
        for level in ("-O0", "-O3")
    ]
    (root / "compile_commands.json").write_text(json.dumps(entries))
    compiled(root)
    assert "rbp" not in texts(root, "scaled")


def test_a_header_is_compiled_through_its_unit_with_remarks(root):
    header = "float sum(float *a, int n) {\nfloat s = 0;\nwhile (n--) s += a[n];\nreturn s;\n}\n"
    (root / "sum.h").write_text(header)
    (root / "a.c").write_text('#include "sum.h"\n')
    configure(root, f"{program('clang-19')} -O2 -c ../a.c")
    assert compiled(root, "sum.h")["unit"] == "a.c"
    remarks = [r for x in hotlens.open(root).loops("sum.h")["loops"] for r in x["remarks"]]
    assert any("reorder" in each["message"] for each in remarks)


def test_what_is_missing_for_compiling_is_named(root):
    with pytest.raises(HotlensError, match="CMAKE_EXPORT_COMPILE_COMMANDS"):
        compiled(root)
    (root / "build/compile_commands.json").write_text('[{"file"')
    with pytest.raises(HotlensError, match=r"build/compile_commands\.json cannot be read"):
        compiled(root)


def test_the_editor_gets_to_instructions_and_compiles_only_when_asked(root):
    build(root, "-o", "a")
    configure(root, "gcc -O2 -c ../a.c")
    client = Client(root, capabilities=EXTENDED)
    try:
        client.open("a.c")
        (lens,) = eventually(lambda: client.lenses("a.c"))[2]
        assert lens["title"] == "Show instructions" and not client.hints("a.c")
        assert "0x29" in path_of(client.command("showCode", *lens["arguments"])["uri"]).read_text()
        assert "Show instructions" in client.hover("a.c", 3)
        saved = {"textDocument": {"uri": client.uri("a.c")}}
        client.notify("textDocument/didSave", saved)
        client.answers["hotlens/runTask"] = lambda task: False  # As an untrusted workspace does.
        assert client.command("followSaves", client.uri("a.c"), 2) is None
        assert len(client.sent("hotlens/runTask")) == 1

        client.answers["hotlens/runTask"] = lambda task: bool(compiled(root, task["arguments"][1]))
        assert client.command("followSaves", client.uri("a.c"), 2)
        edit(root, SOURCE.replace("41", "42"))
        client.edit("a.c", SOURCE.replace("41", "42"))
        client.notify("textDocument/didSave", saved)

        def shown():
            return path_of(client.sent("window/showDocument")[-1]["uri"]).read_text()

        eventually(lambda: re.search(r"\d\+ .*0x2a", shown()))
    finally:
        client.stop()


def test_a_hot_loop_has_a_lens_and_a_hover(workspace):
    client, file = Client(workspace("perf-arm64-leaf")), "app.c"
    try:
        client.open(file)
        (lens,) = eventually(lambda: client.lenses(file).get(3))
        assert lens["title"] == "Loop 100.0% · scalar · dependency chain"
        assert "waits for the one before (`fmadd`" in client.hover(file, 3)
        assert "fmadd" in path_of(client.command("showLoop", *lens["arguments"])["uri"]).read_text()
    finally:
        client.stop()
