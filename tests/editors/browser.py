"""Real Chromium, which reaches nothing but this machine's loopback address."""

import os
import shutil
from contextlib import contextmanager


def find(variable, *names):
    """Return the program that an environment variable names, or one on PATH, or None."""
    return os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)


def chromium():
    return find("HOTLENS_CHROMIUM", "chromium", "chromium-browser", "google-chrome")


@contextmanager
def launched():
    from playwright.sync_api import sync_playwright

    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=[offline])
