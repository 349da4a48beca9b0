import shutil
from types import SimpleNamespace

from hotlens.index.code import CompiledCode
from hotlens.index.native import locate_addresses
from hotlens.model.facts import FactsBuilder
from hotlens.model.frames import ElfAddress, FileOffset, KnownAddress, Module, Site, SourceLine
from hotlens.model.recordings import FoundBinary
from tests.binary.building import build, call, opened, tool
from tests.support import DATA, table

ROOT = DATA / "perf-cpp"
MODULE = Module("/home/dev/perf-cpp/build/wordstats")
ROWS = [r for r in table(ROOT / "expected/instructions.tsv") if r["binary"] == "build/wordstats"]
FRAMES = [ElfAddress(MODULE, int(row["address"], 16)) for row in ROWS]


def binary(path="build/wordstats", is_verified=True):
    return FoundBinary(str(ROOT / path), str(ROOT / path), is_verified)


def located(frames, found, remembered=None):
    builder = FactsBuilder()
    for frame in frames:
        builder.stack([builder.frame(frame)])
    facts = builder.facts()
    facts.sites = [Site()] * len(frames)
    lookup = SimpleNamespace(binary=lambda module: found, progress=lambda *_: None)
    locate_addresses(facts, lookup, remembered)
    return facts


def own_line(site):
    return next((str(f.line) for f in site.lines if "/perf-cpp/" in f.file and f.line), "")


def test_sites_have_their_lines_and_instructions():
    facts = located(FRAMES, binary(is_verified=False))
    (code,) = facts.codes
    assert (code.symbol, code.offsets) == (ROWS[0]["function"], [int(r["offset"]) for r in ROWS])
    assert [(own_line(s), s.offset) for s in facts.sites] == [
        (r["line"], int(r["offset"])) for r in ROWS
    ]
    assert facts.problems == []


def test_a_return_address_is_looked_up_before_it():
    frames = [FileOffset(MODULE, int(r["address"], 16) + int(r["length"]), True) for r in ROWS]
    assert list(map(own_line, located(frames, binary()).sites)) == [row["line"] for row in ROWS]


def test_offsets_in_lld_layout_and_checksums(tmp_path):
    path = build(tmp_path, "clang++", "-fuse-ld=lld")
    (main,) = opened(path).symbols_named("main")
    offset = path.read_bytes().index(opened(path).read(main.address, main.size))
    assert offset != main.address
    facts = located([FileOffset(MODULE, offset), FileOffset(MODULE, 1 << 30)], binary(path))
    assert (facts.sites[0].function, facts.sites[0].offset) == ("main", 0)
    assert "no code" in facts.sites[1].unresolved
    assert len(facts.sources[f"{tmp_path}/src/main.cpp"].md5) == 32


def test_without_debug_information_samples_keep_their_instructions(tmp_path):
    call(tool("llvm-objcopy"), "--strip-debug", shutil.copy(ROOT / "build/wordstats", tmp_path))
    found = FoundBinary(str(tmp_path / "wordstats"), None, True)
    (site,) = located(FRAMES[:1], found).sites
    assert (site.lines, site.code, site.unresolved) == ((), 0, "wordstats has no debug information")
    system = ElfAddress(Module("/usr/lib/libwords.so"), FRAMES[0].address)
    assert located([system], found).sites[0].unresolved == ""


def test_an_unverified_binary_that_does_not_fit_is_refused():
    facts = located(FRAMES, binary("after/build/wordstats", is_verified=False))
    assert all(site.unresolved and not site.lines for site in facts.sites)
    assert "not the recorded build" in facts.problems[0].cause


def test_remembered_sites_outlive_their_binary():
    first = located(FRAMES, binary())
    for found in (None, binary("after/build/wordstats")):
        again = located(FRAMES, found, first)
        assert (again.sites, again.codes) == (first.sites, first.codes)
    assert located(FRAMES, binary(), located(FRAMES, None)).sites == first.sites


def test_what_the_recording_knows_stands():
    known = Site((SourceLine("a.c", 7),), "named")
    frames = [KnownAddress(FRAMES[0], known), KnownAddress(FRAMES[1], Site(function="bare"))]
    with_lines, bare = located(frames, binary()).sites
    assert (with_lines.lines, with_lines.function, with_lines.code) == (known.lines, "named", 0)
    assert (bare.function, bool(bare.lines)) == ("bare", True)
    with_lines, bare = located(frames, None).sites
    assert (with_lines.lines, with_lines.unresolved, bool(bare.unresolved)) == (
        known.lines,
        "",
        True,
    )


def test_functions_without_samples():
    library = CompiledCode(binary("build/libdistance.so"))
    (code,) = library.named("edit_distance")
    assert code.symbol == "_Z13edit_distancePKciS0_i"
    assert library.at_lines(lambda path: path.endswith(".cpp"), [code.definition.line]) == [code]
