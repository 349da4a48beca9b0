"""How toolchains, package managers and build systems spell the paths of sources."""

import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from hotlens.index.discovery import Inventory
from hotlens.source.text import read_source

_TOOLCHAIN = re.compile(
    r"""^/usr/(local/)?(include|lib\w*|share|go|cuda[^/]*)/ | ^/lib(x?32|64)?/ | ^/rustc/
    | ^/rust/deps/ | ^/opt/(rocm|cuda|intel|nvidia|rh)[^/]*/ | ^/build/(glibc|gcc)[^/]*/
    | ^/(nix|gnu)/store/(?![^/]*-(source|src|checkout)/)
    | (^|/)library/(std|core|alloc)/src/ | /\.?cargo/(registry|git)/ | /\.rustup/ | /pkg/mod/
    | (^|/)(site|dist)-packages/ | /lib(64)?/(python|pypy)\d[\d.t]*/ | /Python\d+/Lib/
    | /Python-3[\d.]+/ | /\.conan2?/ | /vcpkg_installed/ | /vcpkg/(installed|buildtrees)/
    | ^\$?GOROOT/ | @v\d+\.\d+\.\d+[^/]*/.*\.(go|s)$
    | /include/c\+\+/ | /lib/(gcc|clang)/ | /sysroot/ | /targets/[^/]+/include/ | (^|/)sysdeps/
    | /Program\ Files[^/]*/ | /Xcode[^/]*\.app/ | ^node: | ^< | ^\w+://""",
    re.VERBOSE,
)
#: Sources that are as likely a dependency's as the user's.
_PACKAGED = re.compile(
    r"^/(nix|gnu)/store/|^/usr/src/debug/|(^|/)[\w-]+-\d+\.\d+\.\d+[^/]*/.*\.rs$"
)
_BAZEL_TOP = re.compile(r"^/proc/self/cwd/|^.*\.runfiles/(?:_main|__main__)/|^.*/execroot/[^/]+/")
_BAZEL_EXTERNAL = re.compile(
    r"(^/proc/self/cwd|/execroot/[^/]+|/_bazel_[^/]+/\w+|(^|/)bazel-out/[^/]+/bin)/external/"
)
_BAZEL_HEADER = re.compile(r"^bazel-out/[^/]+/bin/(.*?)_virtual_includes/[^/]+/")
_GO_RUNTIME = re.compile(r"(.+/src/|)runtime/(proc\.go|asm_\w+\.s)$")
_GO_STANDARD = frozenset(
    """archive bufio bytes cmp compress container context crypto database debug embed encoding
    errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path
    plugin reflect regexp runtime slices sort strconv strings structs sync syscall testing text
    time unicode unique vendor weak""".split()
)
#: Generators copy these names into ``#line`` as they were given, without their folder.
GRAMMARS = tuple(".l .ll .lex .lpp .y .yy .ypp .re .rl .gperf".split())


class Layouts:
    """The conventions that apply to the paths of one recording."""

    def __init__(self, root: Path, inventory: Inventory, paths: Collection[str]) -> None:
        #: Recorded prefixes of Go modules, with their workspace folders.
        self.roots: dict[str, str] = {}
        #: The same for dependencies that are replaced by a folder, whatever their version.
        self._replaced: dict[str, str] = {}
        if any(path.endswith(".go") for path in paths):
            self._read_go_modules(root, inventory)
        for path in paths if self._replaced else ():
            module, at, rest = path.partition("@")
            if at and module in self._replaced:
                self.roots[f"{module}@{rest.partition('/')[0]}"] = self._replaced[module]
        go_roots = {found[1] for path in paths if (found := _GO_RUNTIME.match(path))}
        modules = tuple(f"{module}/" for module in self.roots)
        self._is_trimmed = "" in go_roots or any(path.startswith(modules) for path in paths)
        self._go_roots = tuple(go_roots - {""})

    def is_foreign(self, path: str) -> bool:
        """Tell whether a path is a toolchain's or a dependency's."""
        if _TOOLCHAIN.search(path) or _BAZEL_EXTERNAL.search(path):
            return True
        is_standard = path.endswith((".go", ".s")) and path.partition("/")[0] in _GO_STANDARD
        return path.startswith(self._go_roots) or (self._is_trimmed and is_standard)

    def _read_go_modules(self, root: Path, inventory: Inventory) -> None:
        found = inventory.files_named(["go.mod", "modules.txt"])
        for path in found["go.mod"]:
            text, folder = read_source(root / path) or "", posixpath.dirname(path)
            if module := re.search(r'^module\s+"?([^\s"]+)', text, re.MULTILINE):
                self.roots[module[1]] = folder
            for name, target in re.findall(r"(\S+)(?: v\S+)?\s+=>\s+(\.\S*)", text):
                self._replaced[name] = posixpath.join(folder, target)
        for path in found["modules.txt"]:
            text = read_source(root / path) or ""
            for name, version in re.findall(r"^# (\S+) (v\S+)", text, re.MULTILINE):
                self.roots[f"{name}@{version}"] = posixpath.join(posixpath.dirname(path), name)
                self._replaced.pop(name, None)


def is_packaged(path: str) -> bool:
    return bool(_PACKAGED.search(path))


def is_evaluated(path: str) -> bool:
    """Tell whether a path is of the user's code, as webpack's development builds name it."""
    return path.startswith(("webpack://", "webpack-internal://")) and "node_modules" not in path


def without_sandbox(path: str) -> str:
    """Bazel compiles in a mirror of the workspace's top folder, which differs by action."""
    return _BAZEL_TOP.sub("", path)


def bazel_package(path: str) -> str | None:
    """Return the folder that holds a header which Bazel has linked under another path."""
    found = _BAZEL_HEADER.match(path)
    return found[1] if found else None
