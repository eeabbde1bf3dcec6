"""External workers: other agents' command-line programs, run as the worker of an attempt."""
