"""The language server: a thin shell over an open workspace. Private."""
