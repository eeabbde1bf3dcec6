"""Run commands, capture their output, and make sure that no process outlives the run."""
