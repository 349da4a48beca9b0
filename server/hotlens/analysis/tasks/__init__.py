"""Task statistics and graphs."""
