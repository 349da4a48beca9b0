"""Views of GPU runs."""
