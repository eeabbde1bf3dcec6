"""Finding out from a run's journal why it failed, and replaying or forking the run."""
