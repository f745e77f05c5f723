"""Sphinx configuration of the manual. The build needs no network."""

from importlib.metadata import version as get_version

project = "multiverse"
release = get_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
# Generate GitHub's heading anchors, so that a link works both in the repository and on the site.
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True
default_role = "literal"

html_theme = "furo"
html_title = project
html_show_copyright = False
