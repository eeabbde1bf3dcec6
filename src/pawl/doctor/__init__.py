"""Whether the settings and the machine are ready for a run. Nothing is spent."""
