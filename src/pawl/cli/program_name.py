"""The name under which pawl was started."""

import os
import sys


def program_name() -> str:
    """Return the name that pawl was started under.

    A symlink can make it the name of one of the tools that pawl replaces.
    """
    return os.path.basename(sys.argv[0])
