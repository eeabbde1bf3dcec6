"""Plan Forge's flags, settings, hooks and memory, and the files that it keeps in `.forge/`."""
