"""Costs by line, definition and function, and their changes."""
