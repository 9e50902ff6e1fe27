"""IPython as a notebook's kernel has it, but with no screen and no one at the keyboard."""

import re
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

INSTALLER = re.compile(r"\b(pip[\d.]*|conda|mamba|uv|apt|apt-get|brew)\b.*\b(\w*install|remove)\b")


class Shell(InteractiveShell):
    may_run: Callable[[], bool]  # asked before each statement

    async def run_code(self, *code: Any, **options: Any) -> bool:
        return self.may_run() and await super().run_code(*code, **options)

    def system(self, command: str) -> None:
        """A student's `!pip install` must not change the instructor's environment."""
        if not INSTALLER.search(command):
            self.system_piped(command)

    def do_nothing(self, *arguments: Any, **options: Any) -> None:
        pass

    ask_exit = enable_gui = showtraceback = showsyntaxerror = init_virtualenv = do_nothing


def start_shell(namespace: dict[str, Any], may_run: Callable[[], bool], home: str) -> Shell:
    config = Config(HistoryManager={"enabled": False})
    shell = Shell.instance(config=config, user_ns=namespace, ipython_dir=home)
    shell.may_run = may_run
    vars(shell.display_formatter)["format"] = lambda *value, **options: ({}, {})  # draw nothing
    return shell
