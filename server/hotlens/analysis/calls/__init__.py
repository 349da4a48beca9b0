"""The behaviours of a timed function."""
