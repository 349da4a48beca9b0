"""What commands print: results, warnings and progress."""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from hotlens.index.lookup import Progress
from hotlens.render.common.plain import printable

#: Work that is done sooner than this shows no progress.
_PATIENCE_SECONDS = 0.5


class _ProgressLine:
    """One line on stderr that says what long work is doing, and makes way for any output."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending = self._shown = ""

    def set(self, message: str, fraction: float | None) -> None:
        self._pending = printable(message) + ("" if fraction is None else f" {fraction:.0%}")

    def draw_until(self, done: threading.Event) -> None:
        while not done.wait(_PATIENCE_SECONDS if not self._shown else 0.1):
            with self._lock:
                if self._pending and self._pending != self._shown:
                    self._shown = self._pending
                    width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                    click.echo(f"\r\x1b[K{self._shown[: width - 1]}", err=True, nl=False)

    def clear(self) -> None:
        with self._lock:
            if self._shown:
                click.echo("\r\x1b[K", err=True, nl=False)
            self._pending = self._shown = ""


_progress = _ProgressLine()


@contextmanager
def progress_line() -> Iterator[Progress]:
    """Show progress on a terminal."""
    done = threading.Event()
    if sys.stderr.isatty():
        threading.Thread(target=_progress.draw_until, args=(done,), daemon=True).start()
    try:
        yield _progress.set
    finally:
        done.set()
        _progress.clear()


def warn(message: str) -> None:
    _progress.clear()
    click.echo(
        f"{click.style('warning:', fg='yellow')} {printable(message, keep=chr(10))}", err=True
    )


def print_json(document: object) -> None:
    _progress.clear()
    click.echo(json.dumps(document))


def print_lines(lines: Iterable[str]) -> None:
    """Print rendered lines; colours are dropped unless stdout is a terminal."""
    text = "\n".join(lines)
    _progress.clear()
    if text:
        click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
