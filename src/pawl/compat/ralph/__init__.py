"""Compatibility with Ralph: its commands, settings, hooks and files, around the hats workflow."""
