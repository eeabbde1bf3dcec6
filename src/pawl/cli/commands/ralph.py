"""`pawl ralph`, whose commands are those of Ralph."""

from pawl.compat.ralph.cli import ralph as ralph
