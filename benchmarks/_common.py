"""What the benchmarks share: the data folder, its scorer and workloads, and Markdown tables."""

import importlib.util
import os
import runpy
import sys
import time
from pathlib import Path

import anndata as ad

CASES = ["paper_cortex", "preoptic", "breast", "bulb", "nsclc"]


def data_folder():
    folder = os.environ.get("STGED_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        sys.exit("Set STGED_TEST_DATA to the folder that holds cases/, data/, score.py and workloads.py.")
    return Path(folder).resolve()


def module(name):
    """Import ``score`` or ``workloads`` from the data folder."""
    spec = importlib.util.spec_from_file_location(name, data_folder() / f"{name}.py")
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def read_case(name):
    """Return a case's spots, reference and truth."""
    folder = data_folder() / "cases" / name
    return tuple(ad.read_h5ad(folder / f"{part}.h5ad") for part in ("spots", "reference", "truth"))


def read_data(name):
    return ad.read_h5ad(data_folder() / "data" / f"{name}.h5ad")


def filled_cache(folder):
    """Link the data folder's knowledge bases into ``folder``. NicheNet's prior is a 1,673 x 104 part of the whole."""
    return runpy.run_path(Path(__file__).parents[1] / "tutorials" / "_cache.py")["fill_cache"](data_folder(), folder)


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def markdown(frame, digits=3):
    """Write a DataFrame, with its index, as a Markdown table."""

    def cell(value):
        if isinstance(value, float):
            return "" if value != value else f"{value:.{digits}f}"
        return str(value).replace("|", r"\|")

    frame = frame.reset_index()
    head = ["" if name == "index" else name for name in frame.columns]
    rows = [head, ["---"] * len(head), *frame.astype(object).to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in rows)


def publish(page, name, text):
    """Print a table. With ``--write``, also put it between its two markers in a page of the docs."""
    print(f"\n## {name}\n\n{text}", flush=True)
    if "--write" in sys.argv:
        path = Path(__file__).parents[1] / "docs" / f"{page}.md"
        start, end = f"<!-- {name} -->\n", "<!-- end -->"
        head, rest = path.read_text(encoding="utf-8").split(start)
        path.write_text(f"{head}{start}\n{text}\n\n{rest[rest.index(end) :]}", encoding="utf-8")


def chosen(names):
    """Return those of ``names`` that the command line lists, or all."""
    asked = [word for word in sys.argv[1:] if word != "--write"]
    if unknown := set(asked) - set(names):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(names)}.")
    return asked or list(names)
