"""Views of instructions."""
