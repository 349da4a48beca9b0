"""Code with no recording: what the editor offers as a workspace is configured and built."""

import json
import shlex
import subprocess

import pytest

from hotlens.index.cmake import cmake_commands
from tests.lsp.client import EXTENDED, eventually, path_of
from tests.support import document_of, program


def titles(client, file):
    return {line: [each["title"] for each in found] for line, found in client.lenses(file).items()}


@pytest.mark.parametrize(("generator", "tool"), [("Unix Makefiles", "make"), ("Ninja", "ninja")])
def test_commands_are_those_that_cmake_exports(workspace, generator, tool):
    root = workspace("cmake-project", "two words")
    (root / "in ner").mkdir()
    (root / "in ner/a $b.c").write_text("const char *text(void) { return TEXT; }\n")
    (root / "in ner/CMakeLists.txt").write_text(
        'add_library(inner "a $b.c")\ntarget_include_directories(inner PRIVATE .)\n'
        'target_compile_definitions(inner PRIVATE [[TEXT="a $b"]])\n'
        'target_compile_options(inner PRIVATE "-DMARK=#1")\n'
    )
    with (root / "CMakeLists.txt").open("a") as file:
        file.write('add_subdirectory("in ner")\n')
        file.write("set_source_files_properties(dot.c PROPERTIES COMPILE_OPTIONS -O1)\n")
    program(tool)
    options = ["-G", generator, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_C_COMPILER_WORKS=1"]
    subprocess.run([program("cmake"), "-B", "b", *options], cwd=root, check=True)

    def words(command):
        """Return those before the outputs. CMake's export keeps its build tool's escapes."""
        found = shlex.split(command.replace("\\$$", "$"))
        return found[: found.index("-MD" if "-MD" in found else "-o")]

    exported = json.loads((root / "b/compile_commands.json").read_text())
    found = cmake_commands(str(root / "b/CMakeCache.txt"))
    (root / "b/compile_commands.json").unlink()
    assert len(exported) == 3
    assert {c.file: (c.directory, words(c.command)) for c in found} == {
        c["file"]: (c["directory"], words(c["command"])) for c in exported
    }
    assert document_of(["compile", root / "in ner/a $b.c", "--root", root, "--json"])["functions"]


def test_lenses_come_by_themselves_and_nothing_is_compiled_unasked(serve, workspace):
    root, gcc = workspace("cmake-project"), program("gcc")
    client = serve(root, capabilities=EXTENDED)
    client.open("dot.c")
    client.command("refresh")
    assert titles(client, "dot.c") == {}

    def refreshed_by(change):
        count = len(client.sent("workspace/codeLens/refresh"))
        change()
        eventually(lambda: len(client.sent("workspace/codeLens/refresh")) > count)

    entry = {"directory": str(root), "file": "dot.c", "arguments": [gcc, "-O1", "-c", "dot.c"]}
    refreshed_by(lambda: (root / "compile_commands.json").write_text(json.dumps([entry])))
    offered = {1: ["Compile and show instructions"], 9: ["Compile and show instructions"]}
    eventually(lambda: titles(client, "dot.c") == offered)
    assert titles(client, "main.c") == {}
    client.answers["hotlens/pick"] = lambda params: 0
    assert client.command("showCode", client.uri("dot.c"), 10) is None
    assert client.sent("hotlens/pick") and not client.sent("hotlens/runTask")

    refreshed_by(lambda: subprocess.run([gcc, "-g", "-O1", "-c", "dot.c"], cwd=root, check=True))
    eventually(lambda: titles(client, "dot.c").get(9) == ["Show instructions"])

    def compile(task):
        return bool(document_of(["compile", task["arguments"][1], "--root", root, "--json"]))

    client.answers["hotlens/runTask"] = compile
    listing = path_of(client.command("followSaves", client.uri("dot.c"), 8)["uri"])
    assert listing.name == "scaled.hotasm"
    assert client.sent("window/showDocument")[-1]["takeFocus"] is False
    client.command("followSaves", listing.as_uri(), 0)
    assert "no longer compiled" in client.messages()


def test_a_loop_is_old_once_its_code_is_edited(serve, workspace):
    root = workspace("perf-arm64-leaf")
    client, lines = serve(root, capabilities=EXTENDED), (root / "app.c").read_text().split("\n")

    def loops():
        sections = {each["label"]: each for each in client.request("hotlens/overview", {})}
        rows = sections["Loops"]["children"] if "Loops" in sections else []
        return [(row["label"], row["description"]) for row in rows]

    verdict = "100.0%  scalar · dependency chain"
    assert eventually(loops) == [(verdict, "app.c:3")]
    client.open("app.c", "\n".join(["// More.", *(f"  {line} // x" for line in lines)]))
    assert loops() == [(verdict, "app.c:4")] and "edited" not in client.hover("app.c", 4)
    client.edit("app.c", "\n".join(lines).replace("+=", "-="))
    assert loops() == [(f"{verdict} (old)", "app.c:3")]
    assert "This loop has been edited" in client.hover("app.c", 3)


def test_kernels_that_share_an_emitter_keep_their_own_loops(serve, workspace):
    client = serve(workspace("xbyak-kernels"), capabilities=EXTENDED)

    def rows():
        sections = client.request("hotlens/overview", {})
        return next((each["children"] for each in sections if each["label"] == "Loops"), None)

    found = eventually(rows)
    kernels = [row for row in found if row["description"].startswith("jit_")]
    assert len(kernels) == 4 and "checksum" in kernels[0]["description"]
    share = kernels[0]["label"].split()[0]
    (title,) = [
        t for each in titles(client, "src/emitters.hpp").values() for t in each if "Loop" in t
    ]
    assert title.startswith(f"Loop {share} · ") and title.endswith("3 more kernels")
