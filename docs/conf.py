"""Sphinx's settings. `make docs` builds the site."""

import importlib
import pkgutil

from sphinx.util import logging

import hingejax

project, author, copyright = "hingejax", "The hingejax authors", "The hingejax authors"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
html_theme, html_title = "furo", "hingejax"
myst_heading_anchors = 3
default_role = "code"  # docstrings use single backticks, as Markdown does
highlight_language = "none"
smartquotes = False  # docstrings quote the strings to pass

autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # most arrays are `Any`, and the docstrings say more
napoleon_use_ivar = True
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"


def report_missing_names(app, environment):
    """A public name is one in the `__all__` of a public module."""
    documented = environment.domains["py"].objects
    found = [module.name for module in pkgutil.iter_modules(hingejax.__path__)]
    for path in "hingejax", *(f"hingejax.{name}" for name in found if not name.startswith("_")):
        for name in getattr(importlib.import_module(path), "__all__", ()):
            if f"{path}.{name}" not in documented and f"hingejax.{name}" not in documented:
                logging.getLogger(__name__).warning(f"{path}.{name} is missing from the reference")


def setup(app):
    app.connect("env-check-consistency", report_missing_names)
