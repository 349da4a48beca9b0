"""Lines across edits."""

import random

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
