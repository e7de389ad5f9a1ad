"""Build the site with `python -m sphinx -W docs docs/_build`."""

from importlib import metadata

from pygments.lexers.special import TextLexer

project = "nmf-study"
release = metadata.version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "code"
myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings give the types in words.
napoleon_use_ivar = True
napoleon_use_param = False  # Types such as "array of pixels by images" are words, and not links.
napoleon_use_rtype = False

html_theme = "furo"
html_title = project
html_show_copyright = False


def setup(app):
    """Show a block that is marked `csv` as plain text, since Pygments has no lexer for it."""
    app.add_lexer("csv", TextLexer)
