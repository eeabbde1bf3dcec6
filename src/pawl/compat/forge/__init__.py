"""What Plan Forge keeps under `.forge/`, as views of the journal."""
