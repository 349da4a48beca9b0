"""Finding recordings, locating their frames, mapping their paths, and the store. Private."""
