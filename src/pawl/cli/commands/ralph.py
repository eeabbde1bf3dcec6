"""The `pawl ralph` group, whose commands are defined in `pawl.compat.ralph.cli`."""

from pawl.compat.ralph.cli import ralph as ralph
