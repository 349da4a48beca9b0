"""Installed outside the checkout, the package works."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.support import REPOSITORY, program


def call(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """Return a repository with the files that the package is built from."""
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(
        REPOSITORY / "server", folder / "server", ignore=shutil.ignore_patterns("scan-*.so")
    )
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Release"]):
        call(*git, *arguments, cwd=folder)
    return folder


def demo_from(source, folder):
    """Install into a new environment that borrows only the dependencies, and run the demo."""
    call(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "env/bin/python"
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    call(python, "-m", "pip", "install", *options, source)
    assert str(packages) in call(python, "-c", "import hotlens; print(hotlens)", cwd=folder)
    return call(folder / "env/bin/hotlens", "demo", cwd=folder)


def has_helper(folder):
    question = "from hotlens.binary.dwarf.compiled import library; print(bool(library()))"
    return call(folder / "env/bin/python", "-c", question, cwd=folder) == "True\n"


def test_a_wheel_built_from_the_sdist_runs_the_demo(checkout, tmp_path):
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, checkout)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    sources = (path for path in (checkout / "server").rglob("*") if path.is_file())
    names = {p.relative_to(checkout / "server").as_posix() for p in sources if p.suffix != ".pyc"}
    assert names <= set(zipfile.ZipFile(wheel).namelist())
    assert "kernels.cpp:106" in demo_from(wheel, tmp_path)
    assert has_helper(tmp_path) == bool(shutil.which("cc"))


def test_a_git_url_runs_the_demo_without_a_compiler(checkout, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "cholesky.c:55" in demo_from(f"git+{checkout.as_uri()}", tmp_path)
    assert not has_helper(tmp_path)
