"""Answers as JSON, terminal text, Markdown, SVG and HTML. Private."""
