"""Commits, merges and worktrees in the user's repository."""
