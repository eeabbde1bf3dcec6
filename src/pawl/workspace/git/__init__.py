"""Runs git, and reads its diffs, traces and object files."""
