"""Snapshots of the workspace, kept as git trees in a private store."""
