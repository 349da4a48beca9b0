"""Views of lines, functions and recordings."""
