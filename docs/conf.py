"""Sphinx's settings. `render.py` gathers the pages, and calls Sphinx with these."""

import inspect
from importlib.util import find_spec
from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

import labelgraph

_DOCS = Path(__file__).parent

project = "labelgraph"
copyright = "2026, the labelgraph developers"
release = labelgraph.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]

html_theme = "pydata_sphinx_theme"
html_title = f"labelgraph {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False
html_theme_options = {"header_links_before_dropdown": 7, "navbar_align": "left"}
html_sidebars = {"index": [], "start": [], "mathematics": []}

# Headings get the anchors that a git host gives them.
myst_heading_anchors = 6

# In a docstring, a public name between backticks becomes a link, and any other text becomes code.
default_role = "py:obj"
autodoc_default_options = {"members": True, "inherited-members": True}
templates_path = [str(_DOCS / "templates")]
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": str(_DOCS.parent / "examples"),
    "gallery_dirs": "gallery",
    # Without the extra `image`, that example is shown but not run. `make test-text` runs it.
    "filename_pattern": "." if find_spec("sentence_transformers") else r"(?<!images)\.py$",
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": ExplicitOrder(
        ["overview.py", "table.py", "text.py", "images.py", "network.py", "cells.py", "*"]
    ),
    "abort_on_example_error": True,
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
    "remove_config_comments": True,
    "show_signature": False,
}


def _skip_member(app, what, name, member, skip, options):
    """A class lists only its own methods. Its docstring has the attributes."""
    is_own = (getattr(member, "__module__", None) or "").startswith("labelgraph")
    return skip or not (inspect.isroutine(member) and callable(member) and is_own)


def setup(app):
    app.connect("autodoc-skip-member", _skip_member)
