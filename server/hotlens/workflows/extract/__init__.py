"""Cutting one call out of a program, as a benchmark that stands alone."""
