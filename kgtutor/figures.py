"""What illustrates one chapter. The modules lie beside the chapters, in `chapters/figures`."""

from kgtutor.paths import book_folder

__path__ = [str(book_folder("chapters") / "figures")]
