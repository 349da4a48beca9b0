"""Pure questions about placed facts. Private."""
