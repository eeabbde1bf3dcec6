"""Decides whether work is done: the gates, the cross-check and the secret scan."""
