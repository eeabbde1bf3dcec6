"""The defaults, hooks, memory and output files of architect."""
