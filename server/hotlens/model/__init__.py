"""The three facts, frames, metrics, problems and answers. Private; does no I/O."""
