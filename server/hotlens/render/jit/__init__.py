"""Views of generated kernels."""
