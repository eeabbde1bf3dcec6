"""Compatibility with the tools that pawl replaces: architect, Ralph and Plan Forge.

This package holds their commands, settings files, hook formats and output files.
"""
