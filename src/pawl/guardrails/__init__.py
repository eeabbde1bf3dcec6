"""Guardrails and hooks: the user's rules and scripts that restrict what a worker may do."""
