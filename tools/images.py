"""Draw the README's picture: python tools/images.py

The README says which of its suggestions are true. If they change, check that sentence.
"""

from pathlib import Path

import kgtutor
from kgtutor.figures.start import suggestions

IMAGES = Path(__file__).parent.parent / "docs" / "images"

if __name__ == "__main__":
    run = kgtutor.train("auto", "world")
    (IMAGES / "suggestions.png").write_bytes(suggestions(run.suggest(6)).png())
