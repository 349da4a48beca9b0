"""The command line: a thin shell over an open workspace. Private."""
