"""Run workflows: attempts, stages, commits, the final verdict, resuming and rolling back."""
