"""The user's own commands, run outside the sandbox at points in the work."""
