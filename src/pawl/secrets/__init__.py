"""Find the secrets that a run could meet, and replace them with placeholders."""
