"""A workspace that stays open: watched, and read by a worker."""
