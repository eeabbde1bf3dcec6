"""Reads a plan as people write it, and says so where it cannot."""
