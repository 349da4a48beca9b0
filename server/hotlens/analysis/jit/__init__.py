"""Generated kernels and their owners."""
