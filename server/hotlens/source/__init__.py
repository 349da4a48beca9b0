"""Source text: reading it, finding definitions, matching lines across edits. Private."""
