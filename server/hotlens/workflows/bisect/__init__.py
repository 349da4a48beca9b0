"""Finding the functions, and the lines in them, that make one AFDO profile worse than another."""
