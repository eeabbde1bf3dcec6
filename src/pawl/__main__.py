"""Run the command line as `python -m pawl`."""

from pawl.cli.main import main

main()
