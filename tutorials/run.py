"""Execute the notebooks in place: ``python tutorials/run.py [NOTEBOOK ...]``.

With STGED_TEST_DATA set, its stand-ins take the place of all downloads.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from _cache import fill_cache
from nbclient import NotebookClient


def execute(path):
    """Run a notebook in an empty folder, and save it without stderr, timings or widgets."""
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=600, coalesce_streams=True, store_widget_state=False)
        client.execute(cwd=folder)
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    # The kernel and the `stged` command are looked up on PATH.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("MPLBACKEND", None)  # any other than the kernel's own would leave out the figures
    with TemporaryDirectory() as cache:
        if data := os.environ.get("STGED_TEST_DATA"):
            os.environ["STGED_CACHE"] = fill_cache(data, cache)
        for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
            print(path, flush=True)
            execute(path)
