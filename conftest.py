"""Set before any test or notebook kernel starts."""

import os

# A chapter's claims must hold, and each of its widgets is drawn across its range.
os.environ.setdefault("KGTUTOR_STRICT", "widgets")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
