"""An open workspace: selection, cached answers, edits, workers and watching. Private."""
