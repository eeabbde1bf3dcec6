"""Records who changed each file, so that only the run's changes are committed or undone."""
