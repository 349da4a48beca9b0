"""Views of timed calls."""
