"""Sphinx's settings for the web book."""

import re
from typing import Any

from kgtutor import __version__

project, release = "kgtutor", __version__
author = "The kgtutor developers"
language = "en"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.githubpages"]
exclude_patterns = ["_extra", "_trees"]
default_role = "code"

nb_execution_mode = "off"
nb_merge_streams = True
nb_render_markdown_format = "myst"
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
myst_heading_slug_func = "kgtutor.course.web.crossrefs.anchor"

# The MathJax that Project Jupyter packages is copied into the book, so maths needs no network.
mathjax_path = "mathjax/MathJax.js?config=TeX-AMS-MML_HTMLorMML-full"
mathjax2_config = {
    "jax": ["input/TeX", "output/HTML-CSS"],
    "HTML-CSS": {"availableFonts": [], "webFont": "STIX-Web", "imageFont": None},
    "tex2jax": {"processClass": "math"},
    "messageStyle": "none",
    "showMathMenu": False,
}

autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
add_module_names = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "sphinx_book_theme"
html_title = "Knowledge-graph completion"
html_static_path = ["_static"]
html_extra_path = ["_extra"]
html_css_files = ["book.css"]
html_js_files = ["landing.js"]
html_copy_source = html_show_copyright = False
html_theme_options = {
    "use_download_button": False,
    "home_page_in_toc": True,
    # Otherwise a second header is drawn, with its own search box, and its hidden contents buttons
    # take the click handlers that the visible ones need.
    "navbar_persistent": [],
}


def as_rst(app: Any, what: str, name: str, code: Any, options: Any, lines: list[str]) -> None:
    """The library's docstrings are plain text: keep their layout, and let nothing be markup."""
    blocks = []
    for paragraph in "\n".join(lines).strip().split("\n\n"):
        if re.search(r"(?m)^ ", paragraph):
            blocks.append(".. code-block:: text\n\n" + re.sub(r"(?m)^", "   ", paragraph))
        else:
            escaped = re.sub(r"(`[^`]+`)|([*|_\\])", lambda m: m[1] or f"\\{m[2]}", paragraph)
            blocks.append(re.sub(r"(`[^`]+`)(?=\w)", r"\1\\ ", escaped))
    lines[:] = [*"\n\n".join(blocks).splitlines(), ""]


def parsable(app: Any, *about: Any) -> tuple[str | None, str | None]:
    """Sphinx splits a signature at every comma if it holds a dataclass's `<factory>`."""
    *_, signature, returns = about
    return signature and signature.replace("<factory>", "..."), returns


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", parsable)
    app.connect("autodoc-process-docstring", as_rst)
