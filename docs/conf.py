import os
import sys
import tempfile
from importlib.metadata import version as installed
from pathlib import Path

if data := os.environ.get("STGED_TEST_DATA"):  # the tutorials then run without internet
    sys.path.append(str(Path(__file__).parents[1] / "tutorials"))
    from _cache import fill_cache

    _cache = tempfile.TemporaryDirectory()
    os.environ["STGED_CACHE"] = fill_cache(data, _cache.name)
elif not os.environ.get("STGED_CACHE"):  # a build downloads only where it is told where to
    nb_execution_excludepatterns = ["*pancreatic_tumor*"]

project = "stged"
author = "The stged developers"
copyright = "2027, the stged developers"
release = version = installed("stged")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
exclude_patterns = ["_build", "**.ipynb_checkpoints"]
default_role = "literal"
autodoc_typehints = "description"
napoleon_google_docstring = False
napoleon_custom_sections = [("Returns", "notes_style")]  # prose that names fields, not a list of types
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # CI passes -D nb_execution_mode=force
nb_execution_timeout = 600
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_output_stderr = "remove"

html_theme = "sphinx_book_theme"
html_title = "stged"
