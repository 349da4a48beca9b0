"""Unpacking packages from the registries that this machine is set up for. Nothing is installed."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run(command, cwd, env=None):
    """Return what a command prints. One given as a string is for the shell."""
    done = subprocess.run(
        command if isinstance(command, str) else list(map(str, command)),
        shell=isinstance(command, str),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if done.returncode:
        raise RuntimeError(f"exit {done.returncode}: {command}\n{done.stderr[-2000:]}")
    return done.stdout


def debian(package, root):
    """Unpack the upstream sources of a Debian source package, and return their version."""
    options = _with_sources(root.parent.parent / "apt")
    with tempfile.TemporaryDirectory() as folder:
        run(["apt-get", *options, "source", "--download-only", package], folder)
        (archive,) = Path(folder).glob("*.orig.tar.*[z2]")
        _unpack(archive, root)
    return archive.name.partition("_")[2].partition(".orig")[0]


def crates(names, folder):
    """Unpack Debian's crates, have Cargo use them below a folder, and return where they are."""
    with tempfile.TemporaryDirectory() as downloads:
        run(["apt-get", "download", *(f"librust-{name}-dev" for name in names)], downloads)
        for package in Path(downloads).iterdir():
            run(["dpkg-deb", "-x", package, folder / "crates"], downloads)
    (folder / ".cargo").mkdir()
    (folder / ".cargo/config.toml").write_text(
        'source.crates-io.replace-with = "debian"\n'
        'source.debian.directory = "crates/usr/share/cargo/registry"\n'
    )
    return folder / "crates/usr/share/cargo/registry"


def pypi(requirement, root):
    install = ["-m", "pip", "install", "--no-deps", "--no-compile", "--target", root, requirement]
    run([sys.executable, *install], root.parent)
    return requirement.partition("==")[2]


def npm(package, root):
    with tempfile.TemporaryDirectory() as folder:
        _unpack(Path(folder, run(["npm", "pack", "--silent", package], folder).strip()), root)
    return package.rpartition("@")[2]


def _unpack(archive, root):
    run(["tar", "-xf", archive, "--strip-components=1", "--no-same-owner"], root)


def _with_sources(folder):
    """Return apt's options for a private list of the source packages of the machine's release."""
    options = [
        f"-oDir::Etc::SourceList={folder}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={folder}/lists",
        f"-oDir::Cache={folder}",
    ]
    if not any(folder.glob("lists/*Sources*")):
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        query = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
        archives = run([*query, "Label: Debian", "Component: main"], folder).splitlines()
        if not archives:
            raise RuntimeError("apt knows no Debian archive; run apt-get update")
        keyring = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
        (folder / "sources.list").write_text(f"deb-src {keyring} {archives[0]}\n")
        run(["apt-get", *options, "update"], folder)
    return options
