"""The machine that a run works on: files, git, snapshots, processes and the sandbox."""
