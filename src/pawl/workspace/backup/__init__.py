"""Backs up the git folder and ignored data, and restores what a command destroys."""
