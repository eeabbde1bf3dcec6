"""Another agent's command line as the worker."""
