"""Answers as JSON. Every field is a promise, so each is written out by hand."""

from typing import Any

Document = dict[str, Any]
