"""Measured GPU kernels."""
