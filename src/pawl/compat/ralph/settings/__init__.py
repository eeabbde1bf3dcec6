"""Translate Ralph's `ralph.yml`, hat collections and overrides into pawl's settings."""
