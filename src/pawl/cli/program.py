"""The name under which pawl was started."""

import os
import sys


def program() -> str:
    """The name that pawl was started under. A symlink can make it one of the tools it replaces."""
    return os.path.basename(sys.argv[0])
