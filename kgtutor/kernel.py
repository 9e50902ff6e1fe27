"""Whether a notebook is there to show things in."""

import sys
from typing import Any


def notebook_shell() -> Any:
    """The IPython shell of a notebook's kernel, or None. Asking imports nothing."""
    shell = sys.modules["IPython"].get_ipython() if sys.modules.get("IPython") else None
    return shell if hasattr(shell, "kernel") else None
