"""Views of task traces."""
