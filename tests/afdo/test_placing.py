"""Counts on source lines, with the right binary, a wrong one, or none."""

import shutil
import subprocess
from pathlib import Path

import pytest

import hotlens
from hotlens.binary.program import Program
from hotlens.formats.afdo import sources
from hotlens.model.recordings import FoundBinary
from hotlens.source.definitions import parse_source
from hotlens.source.definitions_matching import Definitions, signature_of
from tests.robustness.samples import read
from tests.support import DATA, ask, program, run, table

ANSWERS = table(DATA / "afdo-cpp" / "expected.tsv")
BRANCHES = "profiles/branches.txt"


def expected(recording=BRANCHES):
    rows = (row for row in ANSWERS if row["recording"] == recording and int(row["self"]))
    return {(row["file"], int(row["line"])): int(row["self"]) for row in rows}


def counts(root, recording=BRANCHES):
    return {(file, line): n for (_, _, file, line, _), n in read(root, recording)[2].items()}


def insert(path, after, text):
    rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*rows[:after], text, *rows[after:]]))


def moved(values, file, after, by):
    return {(f, line + by * (f == file and line > after)): n for (f, line), n in values.items()}


def build(root, source, output):
    command = [program("gcc", "clang"), "-g", *source.split(), "-o", output]
    subprocess.run(command, cwd=root, check=True)


@pytest.fixture
def root(workspace):
    return workspace("afdo-cpp")


@pytest.mark.parametrize("recording", sorted({row["recording"] for row in ANSWERS}))
@pytest.mark.parametrize("has_binary", [True, False])
def test_lines(root, recording, has_binary):
    wanted = expected(recording)
    if not has_binary:
        shutil.rmtree(root / "build")
        if "md5" in recording:  # Only C names can be hashed from sources.
            wanted = {(f, n): v for (f, n), v in wanted.items() if f == "src/main.cpp" and n >= 24}
    assert counts(root, recording) == wanted


def test_nothing_vanishes_and_hovers_name_calls(root):
    shown = run(root, "status", "--only", BRANCHES).stdout
    assert f"{220015 + 9606 + 12543:,} = 220,015 placed" in shown
    shown = run(root, "annotate", "src/filters.cpp", "--only", BRANCHES).stdout
    assert (
        "Calls: img::(anonymous namespace)::Blur::apply(img::Image const&, int, int) const: 2,463"
        in shown
    )
    assert "Inlined here, with total counts: img::Image::at(int, int) const: 438,414." in shown


@pytest.mark.parametrize("name", ["probes.txt", "probes.afdo"])
def test_probes_give_function_totals_only(root, name):
    assert counts(root, f"profiles/{name}") == {}
    functions = ask(root, "functions", "--only", f"profiles/{name}")["functions"]
    assert {its["name"]: its["self"] for its in functions}["checksum"] == 36517


def test_diff_compares_two_profiles(workspace):
    root = workspace("afdo-bisect")
    rows = ask(root, "diff", "profiles/good.afdo", "profiles/bad.txt")["lines"]
    assert [(row["before"], row["after"]) for row in rows if row["line"] == 106] == [(5919, 7348)]


@pytest.mark.parametrize("has_binary", [True, False])
def test_lines_added_above_are_harmless(root, has_binary):
    if not has_binary:
        shutil.rmtree(root / "build")
    insert(root / "src/filters.cpp", 0, "int padding;\n" * 3)
    assert counts(root) == moved(expected(), "src/filters.cpp", 0, 3)


def test_a_stale_binary_shows_which_function_was_edited(root):
    insert(root / "src/filters.cpp", 49, "    (void)y;\n")
    wanted = {
        (f, n): v for (f, n), v in expected().items() if "filters" not in f or not 48 <= n <= 55
    }
    assert counts(root) == moved(wanted, "src/filters.cpp", 49, 1)
    assert "img::run" in read(root, BRANCHES)[1]


def test_an_edit_that_moves_only_the_last_function(root):
    insert(root / "src/filters.cpp", 62, "int padding;\n")
    assert counts(root) == moved(expected(), "src/filters.cpp", 62, 1)


def test_two_builds_of_one_source(tmp_path):
    (tmp_path / "a.c").write_text("int f() {\n  return 1;\n}\nint main() {\n  return f();\n}\n")
    build(tmp_path, "a.c", "old")
    insert(tmp_path / "a.c", 3, "int padding;\n")
    build(tmp_path, "a.c", "new")
    (tmp_path / "p.txt").write_text("f:9:0\n 1: 9\nmain:2:0\n 1: 2\n")
    assert counts(tmp_path, "p.txt") == {("a.c", 2): 9, ("a.c", 6): 2}


def test_the_first_placement_follows_later_edits(root):
    assert counts(root) == expected()
    insert(root / "src/filters.cpp", 49, "    (void)y;\n")
    shutil.rmtree(root / "build")
    assert counts(root) == moved(expected(), "src/filters.cpp", 49, 1)


def test_a_source_that_appears_later_is_used(tmp_path):
    (tmp_path / "p.txt").write_text("f:9:0\n 1: 9\n")
    assert counts(tmp_path, "p.txt") == {}
    (tmp_path / "a.c").write_text("int f() {\n  return 1;\n}\n")
    assert counts(tmp_path, "p.txt") == {("a.c", 2): 9}


@pytest.mark.parametrize("has_binary", [True, False])
def test_another_programs_main_is_not_taken(root, has_binary):
    (root / "tool.c").write_text("int main() {\n" + "  ;\n" * 20 + "}\n")
    build(root, "tool.c", "tool")
    if not has_binary:
        shutil.rmtree(root / "build")
    assert counts(root) == expected()


@pytest.mark.parametrize("has_binary", [True, False])
def test_static_namesakes_are_reported(tmp_path, has_binary):
    helper = "static int helper() {\n  return 1;\n}\n"
    (tmp_path / "a.c").write_text(helper + "int other() {\n  return helper();\n}\n")
    (tmp_path / "b.c").write_text("\n" + helper + "int main() {\n  return helper();\n}\n")
    (tmp_path / "p.txt").write_text("helper:9:0\n 1: 9\n 65535: 1\nmain:2:0\n 1: 2\n")
    if has_binary:
        build(tmp_path, "a.c b.c", "program")
    assert counts(tmp_path, "p.txt") == {("b.c", 6): 2}
    assert "helper is ambiguous" in read(tmp_path, "p.txt")[1]


SIX_LINES = (
    "int f(int n) {\n  n += 1;\n  n *= 2;\n  n -= 3;\n  return n;\n}\n\nint g() {\n  return 2;\n}\n"
)


@pytest.mark.parametrize("stray", [7, 8, 40, 30000])
def test_one_record_out_of_range_is_withheld_alone(tmp_path, stray):
    (tmp_path / "a.c").write_text(SIX_LINES)
    (tmp_path / "p.txt").write_text(f"f:18:0\n 1: 5\n 4: 6\n {stray}: 7\n")
    assert counts(tmp_path, "p.txt") == {("a.c", 2): 5, ("a.c", 5): 6}
    (status,) = hotlens.open(tmp_path).status()["recordings"]
    assert (status["state"], status["metrics"][0]["unresolved"]) == ("ok", 7)


def test_a_lambda_keeps_its_lines_beside_a_record_of_the_next(tmp_path):
    source = "int f(int n) {\n  auto g = [&] {\n    return n;\n  };\n  return g();\n}\n"
    (tmp_path / "a.cpp").write_text(source)
    (tmp_path / "p.txt").write_text("_ZZ1fiENK3$_0clEv:9:0\n 1: 5\n 3: 4\n")
    assert counts(tmp_path, "p.txt") == {("a.cpp", 3): 5}


@pytest.mark.parametrize("tail", [[6], [7, 8], [20, 21, 22]])
def test_records_of_a_function_that_was_longer_are_stale(tmp_path, tail):
    (tmp_path / "a.c").write_text(SIX_LINES)
    records = "".join(f" {offset}: 4\n" for offset in [1, 2, 4, *tail])
    (tmp_path / "p.txt").write_text(f"f:9:0\n{records}g:3:0\n 1: 3\n")
    assert counts(tmp_path, "p.txt") == {("a.c", 9): 3}
    assert "f is stale" in read(tmp_path, "p.txt")[1]


@pytest.mark.parametrize("added", ["", "  n++;\n", "  log(n);\n", "  /* Why. */\n", "#undef A\n"])
def test_a_line_added_inside_a_function_shifts_no_count(tmp_path, added):
    (tmp_path / "a.c").write_text(f"int f(int n) {{\n{added}  one(n);\n  return two(n);\n}}\n")
    (tmp_path / "p.txt").write_text("f:9:0\n 1: 5 one:5\n 2: 4 two:4\n")
    assert counts(tmp_path, "p.txt") == ({} if added else {("a.c", 2): 5, ("a.c", 3): 4})


def test_a_call_through_a_pointer_or_a_macro_is_no_sign_of_an_edit(tmp_path):
    (tmp_path / "a.c").write_text("int f() {\n  p = one;\n  p(1);\n  AGAIN;\n  return one(2);\n}\n")
    (tmp_path / "p.txt").write_text("f:9:0\n 2: 5 one:5\n 3: 2 one:2\n 4: 4 one:4\n")
    assert counts(tmp_path, "p.txt") == {("a.c", 3): 5, ("a.c", 4): 2, ("a.c", 5): 4}


@pytest.mark.parametrize(
    ("macro", "use"),
    [
        ("HANDLER(name) int name(int n)", "HANDLER(step) {\n  return n;\n}"),
        ("OPERATION(op, name) \\\n  int name(int n) { return op n; }", "OPERATION(-, step)"),
    ],
)
def test_a_namesake_is_not_taken_for_a_function_that_a_macro_defines(tmp_path, macro, use):
    (tmp_path / "m.h").write_text(f"#define {macro}\n#define DECLARE(name) int name(int);\n")
    (tmp_path / "a.c").write_text(f'#include "m.h"\n{use}\n')
    (tmp_path / "b.c").write_text("DECLARE(step)\n")
    (tmp_path / "p.txt").write_text("step:9:0\n 0: 9\n")
    assert counts(tmp_path, "p.txt") == {("a.c", 2): 9}
    (tmp_path / "tool.c").write_text("int step(int n) {\n  return 1;\n}\n")
    (tmp_path / "q.txt").write_text("step:8:0\n 0: 8\n")
    assert counts(tmp_path, "q.txt") == {}
    assert "step is ambiguous" in read(tmp_path, "q.txt")[1]


def test_sources_are_parsed_in_several_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SHARE_BYTES", 1)
    monkeypatch.setattr(sources, "cores", lambda: 2)
    for name in "fgh":
        (tmp_path / f"{name}.c").write_text(f"int {name}() {{\n  return 1;\n}}\n")
    (tmp_path / "p.txt").write_text("f:1:0\n 1: 1\ng:2:0\n 1: 2\nh:3:0\n 1: 3\n")
    assert counts(tmp_path, "p.txt") == {("f.c", 2): 1, ("g.c", 2): 2, ("h.c", 2): 3}


@pytest.mark.parametrize(
    "statement",
    [
        's = "}";',
        "c = '}';",
        "c = '\\'';",
        "/* } */",
        "// }",
        's = R"(")}")";',
        "n = 1'000;",
        "if (n) { }",
    ],
)
def test_a_brace_in_a_literal_or_a_comment_ends_no_function(statement):
    parsed = parse_source("a.cpp", f"void f() {{\n  {statement}\n}}\nvoid g() {{\n}}\n")
    assert [(d.name, d.line, d.last_line) for d in parsed.definitions] == [("f", 1, 3), ("g", 4, 5)]


def test_inlining_beyond_the_limit_is_refused_by_its_name(tmp_path):
    chain = "".join(f"{' ' * depth}2: f{depth}:10\n" for depth in range(1, 503))
    (tmp_path / "p.afdo").write_text(f"main:100:1\n 1: 5\n{chain}")
    with pytest.raises(hotlens.HotlensError, match="limit of 500 levels"):
        hotlens.open(tmp_path, only="p.afdo").lines()


def test_definitions_are_where_clang_declares_them(tmp_path):
    source, binary = Path(__file__).parent / "programs" / "tricky.cpp", str(tmp_path / "tricky")
    compiler = program("clang++-19", "clang++")
    subprocess.run([compiler, "-g", "-std=c++17", source, "-o", binary], check=True)
    declared = Program(FoundBinary(binary, binary, False)).declarations()
    places = [place for _, place in declared if place.file.endswith(source.name)]
    definitions = Definitions({"a.cpp": parse_source("a.cpp", source.read_text())})
    found = {p: [d.line for d in definitions.matching(signature_of(p.function))] for p in places}
    assert len(places) > 40
    assert found == {place: [place.line] for place in places}


@pytest.mark.parametrize(
    ("source", "name", "lines"),
    [
        ("struct vector { int size() { return 1; } };", "std::vector<int>::size()", []),
        ("#if A\nint f() { return 1; }\n#else\nint f() { return 2; }\n#endif", "f", [2, 4]),
        ("void f(Length n) {}\nvoid f(Weight n) {}", "f(int)", [1, 2]),
        ("struct A {};\nvoid f(A a) {}", "f(B)", []),
        ("struct A { ~A(); };", "A::~A()", []),
        ("static int read(int) { return 1; }", "read", []),
        ("BEGIN_DECLS\nAPI WARN_UNUSED int\nf(int n) NOEXCEPT { return n; }", "f(int)", [3]),
        ("int f(\n#ifdef A\nint a) {\n#else\nlong a) {\n#endif\n}\nint g() {}", "g()", [8]),
    ],
)
def test_matching(source, name, lines):
    definitions = Definitions({"a.cpp": parse_source("a.cpp", source)})
    assert [its.line for its in definitions.matching(signature_of(name))] == lines
