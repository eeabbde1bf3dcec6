"""Guardrails: rules on what changes in the workspace, and the guard that holds work to them."""
