"""The workflows, each of which is a rule that chooses a run's next stage."""
