"""A DWARF 2 to 5 reader that touches only the units, functions and sequences that are asked for."""
