"""The programs: where each comes from, and how it is built, kept busy and recorded."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.accuracy import packages, references
from benchmarks.harness import HOTLENS

PYTHON = shlex.quote(sys.executable)
#: Each program is recorded alone: perf 6.1 often fails to unwind libc in a shell's children.
RECORD = f"{shlex.join(HOTLENS)} record -o perf.data --"
CMAKE = "cmake -B build -DCMAKE_BUILD_TYPE=Release"

LUA = """
local function tree(n) return n == 0 and {} or {tree(n - 1), tree(n - 1)} end
for round = 1, 30 do
  local words, counts = {}, {}
  for i = 1, 30000 do words[i] = string.format("w%x", i * 7919 % 10007):upper() end
  table.sort(words, function(a, b) return a > b end)
  for word in table.concat(words, " "):gmatch("%w+") do counts[word] = (counts[word] or 0) + 1 end
  for i = 1, 3000 do pcall(error, load("return " .. i .. " * math.sin(1)")()) end
  for _ in coroutine.wrap(function() for i = 1, 50000 do coroutine.yield(i) end end) do end
  tree(14)
end
"""
NINJA = "rule cc\n  command = cc $flags -c $in -o $out\nbuild o/0.o: phony\n" + "".join(
    f"build o/{n}.o: cc o/{n // 2}.o | o/{n // 3}.o\n  flags = -DN={n}\n" for n in range(1, 200000)
)
XML = "<all>" + '<item id="7" name="a &amp; b"><!-- note --><p>some text</p></item>\n' * 1000000
YAML = """
const yaml = require("./"), fs = require("fs");
const item = { ...require("./package.json"), text: fs.readFileSync("README.md", "utf8") };
for (let n = 0; n < 6000; n++) yaml.load(yaml.dump(item));
"""


@dataclass
class Program:
    name: str
    kind: str
    #: Unpacks the sources into a folder, and returns their version.
    fetch: Callable
    #: Shell commands, run in that folder.
    build: str
    record: str
    recording: str = "perf.data"
    reference: Callable = references.perf
    #: Files that the run needs, by path from that folder.
    inputs: dict[str, str] = field(default_factory=dict)


def _debian(package):
    return lambda root: packages.debian(package, root)


def _pulldown_cmark(root):
    needed = ["bitflags", "getopts", "memchr", "unicase", "unicode-width", "version-check"]
    registry = packages.crates(["pulldown-cmark", *needed], root.parent)
    (crate,) = registry.glob("pulldown-cmark-*")
    crate.replace(root)
    return crate.name.rpartition("-")[2]


def _python(requirement):
    def fetch(root):
        packages.pypi("py-spy==0.4.1", root.parent / "py-spy")
        return packages.pypi(requirement, root)

    return fetch


def _spy(format, output, module):
    """py-spy can fail after writing its file, when it waits for a child that is gone."""
    record = f"../py-spy/bin/py-spy record -r 500 -f {format} -o {output}"
    return f"{record} -- {PYTHON} -m {module} || test -s {output}"


PROGRAMS = [
    Program(
        "bzip2",
        "C, gcc",
        _debian("bzip2"),
        "make bzip2",
        f"{RECORD} ./bzip2 -c {'manual.ps manual.pdf manual.html ' * 8}>../out.bz2",
    ),
    Program(
        "brotli",
        "C, gcc, shared libraries",
        _debian("brotli"),
        f"{CMAKE} -DCMAKE_C_FLAGS=-g && cmake --build build --target brotli"
        " && cat c/*/*.[ch] >../big.txt",
        f"{RECORD} build/brotli -c ../big.txt >../out.br",
    ),
    Program(
        "lua",
        "C, gcc",
        _debian("lua5.4"),
        "make MYCFLAGS=-g",
        f"{RECORD} src/lua ../work.lua",
        inputs={"../work.lua": LUA},
    ),
    Program(
        "lua-thin",
        "C, clang, ThinLTO",
        _debian("lua5.4"),
        "make CC=clang-19 'AR=llvm-ar-19 rc' RANLIB=llvm-ranlib-19 'MYCFLAGS=-g -flto=thin'"
        " 'MYLDFLAGS=-flto=thin -fuse-ld=lld'",
        f"{RECORD} src/lua ../work.lua",
        inputs={"../work.lua": LUA},
    ),
    Program(
        "ninja",
        "C++, gcc, LTO",
        _debian("ninja-build"),
        f"{CMAKE} -DCMAKE_CXX_FLAGS=-g && cmake --build build --target ninja",
        f"{RECORD} build/ninja -C .. -n >/dev/null",
        inputs={"../build.ninja": NINJA},
    ),
    Program(
        "tinyxml2",
        "C++, gcc, split DWARF",
        _debian("tinyxml2"),
        f"{CMAKE} '-DCMAKE_CXX_FLAGS=-g -gsplit-dwarf' && cmake --build build",
        f"{RECORD} build/xmltest ../big.xml",
        inputs={"../big.xml": XML + "</all>"},
    ),
    Program(
        "tinyxml2-shared",
        "C++, clang, split DWARF, shared library",
        _debian("tinyxml2"),
        f"CXX=clang++-19 {CMAKE} '-DCMAKE_CXX_FLAGS=-g -gsplit-dwarf' -DBUILD_SHARED_LIBS=ON"
        " && cmake --build build",
        f"{RECORD} build/xmltest ../big.xml",
        inputs={"../big.xml": XML + "</all>"},
    ),
    Program(
        "pulldown-cmark",
        "Rust",
        _pulldown_cmark,
        # Unlike `cargo build`, this needs none of the crates of its tests.
        "CARGO_PROFILE_RELEASE_DEBUG=true cargo install --offline --path . --root ../installed"
        " && yes README.md | head -15000 | xargs cat >../big.md",
        f"{RECORD} target/release/pulldown-cmark <../big.md >/dev/null",
    ),
    Program(
        "goldmark",
        "Go, pprof",
        _debian("golang-github-yuin-goldmark"),
        "go test -c",
        "./goldmark.test -test.run 'Spec|Extras' -test.count 600 -test.cpuprofile cpu.pprof",
        "cpu.pprof",
        references.pprof,
    ),
    Program(
        "pygments",
        "Python, py-spy's speedscope",
        _python("pygments==2.18.0"),
        "cat pygments/lexers/[a-c]*.py >../big.py",
        _spy("speedscope", "spy.json", "pygments -o ../big.html ../big.py"),
        "spy.json",
        references.speedscope,
    ),
    Program(
        "markdown",
        "Python, py-spy's raw stacks",
        _python("markdown==3.7"),
        "for n in $(seq 150); do cat *-info/METADATA; done >../big.md",
        _spy("raw", "spy.txt", "markdown -x extra -x toc -f ../big.html ../big.md"),
        "spy.txt",
        references.folded,
    ),
    Program(
        "acorn",
        "Node, one file",
        lambda root: packages.npm("acorn@8.14.0", root),
        "for n in $(seq 60); do cat dist/acorn.js; done >../big.js",
        "node --cpu-prof --cpu-prof-name=run.cpuprofile bin/acorn --ecma2020 --silent ../big.js",
        "run.cpuprofile",
        references.cpuprofile,
    ),
    Program(
        "marked",
        "Node, a map to sources that are not shipped",
        lambda root: packages.npm("marked@12.0.2", root),
        "yes README.md | head -3000 | xargs cat >../big.md",
        "node --cpu-prof --cpu-prof-name=run.cpuprofile bin/marked.js -i ../big.md -o ../big.html",
        "run.cpuprofile",
        references.cpuprofile,
    ),
    Program(
        "js-yaml",
        "Node, many files",
        lambda root: packages.npm("js-yaml@4.1.0", root),
        "true",
        "node --cpu-prof --cpu-prof-name=run.cpuprofile work.js",
        "run.cpuprofile",
        references.cpuprofile,
        {"work.js": YAML},
    ),
]
