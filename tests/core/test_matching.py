"""Lines across edits."""

import random
from itertools import permutations

import pytest

from hotlens.source import keys
from hotlens.source.comments import code_of
from hotlens.source.matching import LineMap
from tests.support import DATA, table

CODE = """\
int total(int *values, int count) {
    int sum = 0;
    for (int i = 0; i < count; ++i) {
        sum += scale(values[i], count, 3);
    }
    return sum;
}

int twice(int value) {
    return value + value;
}
"""


def test_a_real_edit_matches_diff():
    old, new = ((DATA / "perf-cpp" / p / "src/index.cpp").read_text() for p in (".", "after"))
    matched, rows = LineMap(old, new), old.split("\n")
    for row in table(DATA / "perf-cpp/expected/moved-lines.tsv"):
        if row["file"] == "src/index.cpp" and len(rows[int(row["before"]) - 1].strip()) > 2:
            match = matched.forward(int(row["before"]))
            if row["after"]:
                assert match == (int(row["after"]), False), row
            else:
                assert match is None or match.is_edited, row


def test_edited_commented_and_deleted_lines():
    assert LineMap(CODE, CODE.replace("count, 3", "count, 4")).forward(4) == (4, True)
    assert LineMap(CODE, CODE.replace("    int sum", "    // int sum")).forward(2) == (2, True)
    deleted = LineMap(CODE, CODE.replace("    int sum = 0;\n", ""))
    assert (deleted.forward(2), deleted.forward(4)) == (None, (3, False))


def test_a_reformat_is_no_edit():
    new = CODE.replace(" {\n", "\n{\n").replace("], count, 3", "],\n\tcount,\n\t3")
    new = new.replace("    ", "\t").replace("\n", "\r\n")
    lines = new.split("\r\n")
    matched = LineMap(CODE, new)
    for old, start in ((1, "int total"), (3, "for"), (4, "sum +="), (6, "return sum")):
        match = matched.forward(old)
        assert lines[match.line - 1].strip().startswith(start)
        assert not match.is_edited


def test_joined_lines_share_one():
    joined = CODE.replace("{\n    return value + value;\n}", "{ return value + value; }")
    assert LineMap(CODE, joined).backward(9) == [9, 10, 11]


def test_a_moved_function_is_followed():
    first, second = CODE.split("\n\n")
    matched = LineMap(CODE, f"{second}\n{first}\n")
    assert (matched.forward(10), matched.forward(4)) == ((2, False), (8, False))


def test_random_insertions_and_deletions():
    generator = random.Random(1)
    for _ in range(50):
        old = [f"value_{n} = compute({n});" if n % 4 else "}" for n in range(60)]
        kept = [n for n in range(60) if generator.random() > 0.1]
        new, places = [], {}
        for n in kept:
            new += ["// a note"] * (generator.random() < 0.1) + [old[n]]
            places[n] = len(new)
        matched = LineMap("\n".join(old), "\n".join(new))
        for n in (n for n in range(60) if n % 4):
            match = matched.forward(n + 1)
            assert match == (places[n], False) if n in places else not match or match.is_edited


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("a.c", "x = f(y);", "x = f(y);  // the hot one"),
        ("a.cu", "x = f(y, 1); // one", "x = f(y, /* stride */ 1); /* two\nlines */"),
        ("a.c", "x = f(y, z);", "x = f(y,  // first\n  // and then\n  z);"),
        ("a.c", "if (c == '\"') g(1'000);", "if (c == '\"') g(1'000); // \"quoted\""),
        ("a.c", "while (more(x))\n  step();", "while (more(x)) {\n  step();\n}"),
        ("a.rs", "let x: &'a str = f();", "let x: &'a str = f(); // it's hot"),
        ("a.py", "x = f('#') // 2", 'x = f("#") // 2  # half'),
        ("a.py", "x = first + second", "x = (\n    first\n    + second\n)"),
        ("a.py", "x = (first, second)", "x = (\n    first,\n    second,\n)"),
        ("a.ts", "x = f('a')", 'x = f("a"); // hot'),
        ("a.F90", "x = f(y)", "x = f(y) ! hot"),
    ],
)
def test_comments_and_formatters_make_no_line_old(file, old, new):
    old, new = (f"before(1)\n{text}\nafter(2)\n" for text in (old, new))
    assert LineMap(old, new, file).forward(2) == (2, False)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("a.py", "x = f(y)", "x = f(y) // 2"),
        ("a.c", 'get("http://a");', 'get("http://b");'),
        ("a.py", 'x = "a # b"', 'x = "a # c"'),
        ("a.c", "x = f(y);", "// x = f(y);"),
        ("a.c", "x = f(y);", "/* x = f(y); */"),
        ("a.py", "x = a + b * c", "x = (a + b) * c"),
    ],
)
def test_what_only_looks_like_a_comment_is_an_edit(file, old, new):
    old, new = (f"before(1)\n{text}\nafter(2)\n" for text in (old, new))
    assert LineMap(old, new, file).forward(2) == (2, True)


BODY = ["double sum = 0;", "for (long i = 0; i < n; i++)", "  sum += work(i);", "return sum;"]
STYLES = {
    "a.c": ("double {}(long n) {{", "}"),
    "allman.c": ("static double\n{}(long n)\n{{", "}"),
    "a.py": ("def {}(n):", ""),
    "methods.py": ("class {}:\n  def run(self, n):", ""),
}


def twins(file, names):
    """Return a text of functions with one body, and the line of each one's loop body."""
    head, end = STYLES[file]
    text, places = "", {}
    for name in names:
        text += head.format(name) + "\n"
        places[name] = text.count("\n") + 3
        text += "".join(f"    {line}\n" for line in BODY) + end + "\n\n"
    return text, places


@pytest.mark.parametrize("file", STYLES)
def test_twin_lines_stay_with_their_functions(file):
    old, before = twins(file, "fgh")
    for size in (1, 2, 3, 4):
        for names in permutations("fghk", size):
            if size < 4 and "k" in names:
                continue  # One function for another may be a renaming.
            new, after = twins(file, names)
            matched = LineMap(old, new, file)
            found = {name: matched.forward(line) for name, line in before.items()}
            assert found == {n: (after[n], False) if n in after else None for n in before}, names


def test_twins_that_are_swapped_and_changed_at_once():
    old, before = twins("a.c", ["light", "heavy"])
    new, after = twins("a.c", ["heavy", "light"])
    new = new.replace("heavy(long n)", "heavy(int n, int m)").replace("light", "renamed")
    matched = LineMap(old, new.replace("work(i)", "work(i + m)", 1), "a.c")
    assert matched.forward(before["heavy"]) == (after["heavy"], True)
    assert matched.forward(before["light"]) == (after["light"], False)


def test_a_copy_kept_beside_an_edited_function_takes_none_of_its_lines():
    old, before = twins("a.py", ["solve"])
    new, _ = twins("a.py", ["solve", "solve_slowly"])
    matched = LineMap(old, new.replace("work(i)", "work(i + 1)", 1), "a.py")
    assert matched.forward(before["solve"]) == (before["solve"], True)


NESTED = """\
int decode(int bits) {
    do {
        if (bits < 15) {
            hold += *in++ << bits;
        }
        if (op) {
            if (bits < 15) {
                hold += *in++ << bits;
            }
        }
    } while (in < last);
    return finish(hold, bits);
}
"""


@pytest.mark.parametrize("edit", ["", "  log();\n"])
def test_another_style_keeps_twins_apart_and_heads_unedited(edit):
    restyled = NESTED.replace("    ", "  ").replace("int decode(", "int\ndecode (")
    matched = LineMap(NESTED, restyled.replace("  return", f"{edit}  return"), "a.c")
    assert [matched.forward(line) for line in (1, 4, 8)] == [(1, False), (5, False), (9, False)]
    assert not matched.has_edits(2, 11) and matched.has_edits(1, 13) == bool(edit)


@pytest.mark.parametrize("file", ["a.c", "a.py", "a.js", "a.go", "a.f90", "a.asm", "a.txt"])
def test_a_text_is_lexed_in_pieces_as_it_is_whole(file, monkeypatch):
    monkeypatch.setattr(keys, "_PIECE_LINES", 2)
    words = ["/*", "*/", "//", "#", "!", ";", "`", '"', "'", '"""', 'R"(', ')"', "\\", "a", " "]
    draw = random.Random(0)
    for _ in range(500):
        text = "".join(draw.choices([*words, *"\n" * 8], k=40))
        assert keys.keyed(text, file).code == code_of(text, file).split("\n")
