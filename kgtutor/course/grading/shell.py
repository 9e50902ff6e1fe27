"""IPython as a notebook's kernel has it, but with no screen and no one at the keyboard."""

import ast
import re
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from kgtutor.course.needs import home_of, renamed

INSTALLER = re.compile(r"\b(pip[\d.]*|conda|mamba|uv|apt|apt-get|brew)\b.*\b(\w*install|remove)\b")


class FollowImports(ast.NodeTransformer):
    """An earlier edition imports things that have moved or gone. Neither stops a cell."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.level or not (module := node.module or "").startswith("kgtutor."):
            return node
        names = [renamed(module, each) for each in node.names]
        homes = [(home_of(module, each.name), each) for each in names]
        found: list[ast.stmt] = [ast.ImportFrom(home, [each], 0) for home, each in homes if home]
        return [ast.copy_location(each, node) for each in found or [ast.Pass()]]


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
    shell.may_run, shell.ast_transformers = may_run, [FollowImports()]
    vars(shell.display_formatter)["format"] = lambda *value, **options: ({}, {})  # draw nothing
    return shell
