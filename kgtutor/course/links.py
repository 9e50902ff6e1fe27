"""Where the book is published, and the links and the Colab cell that follow from it."""

import re
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from kgtutor.errors import KgtutorError
from kgtutor.paths import PACKAGE

SETTING = Path(__file__).with_name("source.toml")
COLAB_TAG = "colab"
COLAB_CELL = """\
# On Colab this cell installs the book's library. Anywhere else it does nothing.
import sys

if "google.colab" in sys.modules:
    from importlib.util import find_spec

    SOURCE = "{source}"  # the book's repository, with @TAG after it for a fixed version
    if not find_spec("kgtutor"):
        if not SOURCE:
            raise RuntimeError(
                "This copy of the book does not name its repository. Set SOURCE, in this cell, "
                "to the https address of the repository that it came from, and run it again."
            )
        get_ipython().run_line_magic("pip", f"install --quiet git+{{SOURCE}}")"""


@dataclass(frozen=True)
class Source:
    repository: str = ""
    revision: str = ""

    def links(self, notebook: str) -> dict[str, str]:
        """The services that can open a chapter, given its file's name. Colab reads GitHub only."""
        if not self.repository:
            return {}
        path, revision = f"chapters/{notebook}", quote(self.revision or "HEAD", safe="")
        project = self.repository.removeprefix("https://github.com/")
        on_github = project != self.repository
        provider = f"gh/{project}" if on_github else f"git/{quote(self.repository, safe='')}"
        binder = f"https://mybinder.org/v2/{provider}/{revision}?urlpath=lab/tree/{path}"
        colab = f"https://colab.research.google.com/github/{project}/blob/{revision}/{path}"
        return {"Binder": binder, "Colab": colab} if on_github else {"Binder": binder}

    def colab_cell(self) -> str:
        suffix = f"@{self.revision}" if self.repository and self.revision else ""
        return COLAB_CELL.format(source=self.repository + suffix)


def web_address(remote: str) -> str:
    """A git remote as an https address, without any password. A local remote has none."""
    found = re.fullmatch(
        r"(?:https://(?:[^/]*@)?(?P<web>[\w.-]+(?::\d+)?)/"
        r"|ssh://(?:[^/]*@)?(?P<ssh>[\w-]+\.[\w.-]+)(?::\d+)?/"
        r"|(?:[\w.-]+@)?(?P<scp>[\w-]+\.[\w.-]+):)"
        r"(?P<path>[\w~][\w./~%-]*?)(?:\.git)?/?",
        remote,
    )
    if not found:
        return ""
    return f"https://{found['web'] or found['ssh'] or found['scp']}/{found['path']}"


def configured_source() -> Source:
    """The setting alone, which is the same in every clone."""
    try:
        source = Source(**tomllib.loads(SETTING.read_text("utf-8")))
        repository, revision = source.repository.strip(), source.revision.strip()
    except (tomllib.TOMLDecodeError, TypeError, AttributeError) as error:
        raise KgtutorError(f"{SETTING} must set repository and revision, in quotes.") from error
    if repository and not web_address(repository):
        raise KgtutorError(f"The repository in {SETTING} must be an https address.")
    if not re.fullmatch(r"[\w./+-]*", revision):
        raise KgtutorError(f"The revision in {SETTING} must be a tag, a branch or a commit.")
    return Source(web_address(repository), revision)


def find_source(checkout: Path = PACKAGE.parent) -> Source:
    """The setting, with what it leaves empty taken from the git checkout, if there is one."""

    def git(*arguments: str) -> str:
        if not (checkout / ".git").exists():  # not some project that holds this environment
            return ""
        try:
            done = subprocess.run(["git", *arguments], cwd=checkout, capture_output=True, text=True)
        except OSError:
            return ""
        return done.stdout.strip() if done.returncode == 0 else ""

    source = configured_source()
    return Source(
        source.repository or web_address(git("remote", "get-url", "origin")),
        source.revision or git("describe", "--tags", "--exact-match") or git("rev-parse", "HEAD"),
    )
