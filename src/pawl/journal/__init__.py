"""The append-only record of a run, and the state that is derived from it."""
