"""Instructions with their costs, blocks and loops."""
