"""Hooks: the user's own commands, which run outside the sandbox at set points in the work."""
