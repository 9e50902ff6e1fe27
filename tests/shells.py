"""A notebook's kernel in this process, where a restart costs nothing."""

import builtins
import sys

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from kgtutor.course import notebook


class Kernel:
    """Use it in a `with`. `outputs` holds the last cell's outputs, as a notebook saves them."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch = folder, monkeypatch

    def __enter__(self):
        self.monkeypatch.chdir(self.folder)
        self.monkeypatch.setenv("KGTUTOR_STRICT", "")
        for name in ("display", "__IPYTHON__"):  # IPython leaves these behind
            self.monkeypatch.setattr(builtins, name, None, raising=False)
        self.monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        self.restart()
        return self

    def __exit__(self, *error):
        InteractiveShell.clear_instance()

    def restart(self):
        InteractiveShell.clear_instance()
        config = Config(HistoryManager={"enabled": False})
        self.shell = InteractiveShell.instance(config=config, ipython_dir=str(self.folder))
        self.shell.kernel = None
        self.shell.display_pub.publish = self.publish
        self.shell._showtraceback = lambda kind, error, lines: self.traceback.extend(lines)
        self.monkeypatch.setattr(notebook, "_open", notebook.Chapter())

    def publish(self, data, metadata=None, transient=None, update=False):
        output = {"output_type": "display_data", "data": data, "metadata": metadata or {}}
        place = (transient or {}).get("display_id", len(self.shown))
        assert update == (place in self.shown)
        self.shown[place] = output

    def run(self, code, fails=False):
        """The text of the cell's outputs, or else of its traceback."""
        self.shown, self.traceback = {}, []
        assert self.shell.run_cell(code, store_history=True).success != fails, self.traceback
        self.outputs = list(self.shown.values())
        return "\n".join(self.traceback or [each["data"]["text/plain"] for each in self.outputs])
