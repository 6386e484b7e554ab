"""Writing and reading a run's records."""
