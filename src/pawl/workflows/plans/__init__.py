"""`pawl plan` and `pawl run-plan`: drafts Markdown plans, and runs each slice as a stage."""
