"""What `record --jit` puts into a recorded program, and the code that collects its findings."""
