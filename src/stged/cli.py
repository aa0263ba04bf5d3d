"""The ``stged`` command."""

import argparse
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from . import __version__

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130
_ARGUMENTS = re.compile(
    r"(?<!\S)((cell_type|library|spatial|connectivity|table)_key|reference_layer|gene_symbols|min_proportion|layer(?==))\b"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_USAGE, f"{self.prog}: error: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    options = vars(_parser().parse_args(argv))
    command, verbose = options.pop("command"), options.pop("traceback")
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job cleans up as Ctrl-C does
    try:
        from . import _commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say("warning", message)
            for path in getattr(_commands, command)(**options):
                print(path)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return INTERRUPTED
    except Exception as error:
        if verbose:
            raise
        _say("error", error.args[0] if isinstance(error, KeyError) and error.args else str(error) or repr(error))
        return FAILED
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0


def _say(kind: str, message: object) -> None:
    line = _ARGUMENTS.sub(lambda name: "--" + name[0].replace("_", "-"), " ".join(str(message).split()))
    print(f"stged: {kind}: {line}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="stged", description="Estimate what each cell type expresses in each spot.")
    parser.add_argument("--version", action="version", version=f"stged {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser(
        "demo",
        help="deconvolve a simulated tissue",
        description="Deconvolve a simulated tissue, and write stged_demo.h5ad and stged_demo.png to this folder.",
    )
    run = commands.add_parser(
        "run",
        help="deconvolve your own spots",
        description="Deconvolve spots, and write the result and a summary figure. Prints the paths that it wrote.",
        epilog=f"Exit codes: 0 done, {FAILED} failed, {BAD_USAGE} wrong arguments, {INTERRUPTED} interrupted.",
    )
    add = run.add_argument
    add("spots", help="raw counts: an h5ad file, an AnnData or SpatialData Zarr store, or a Space Ranger folder")
    add("-r", "--reference", metavar="PATH", help="labelled single cells with raw counts, as h5ad or Zarr")
    add("-k", "--cell-type-key", metavar="COLUMN", help="the reference's obs column with the cell types")
    add("-p", "--proportions", metavar="FILE_OR_KEY", help="another tool's table, or an obsm key (default: estimate)")
    add("-o", "--output", metavar="PATH", required=True, help="the result: .h5ad, or .zarr to run out of core")
    add("--figure", metavar="PATH", help="the summary figure, as .png, .pdf or .svg (default: the output's name, .png)")
    add("--overwrite", action="store_true", help="replace the output and the figure if they exist")
    add("--model", choices=["counts", "least_squares"], default="counts", help="least_squares is the paper's model")
    add("--layer", metavar="NAME", help="the spots' layer with raw counts; raw stands for .raw (default: X)")
    add("--reference-layer", metavar="NAME", help="the same for the reference")
    add("--gene-symbols", metavar="COLUMN", help="a var column to match genes by")
    add("--library-key", metavar="COLUMN", help="the obs column that names each spot's slide")
    add("--spatial-key", metavar="KEY", default="spatial", help="the coordinates in obsm (default: spatial)")
    add("--connectivity-key", metavar="KEY", help="your own spatial graph in obsp")
    add("--table-key", metavar="NAME", help="the table of a SpatialData store")
    add("--genes", metavar="GENE", nargs="+", help="store only these genes")
    add("--min-proportion", metavar="SHARE", type=float, default=0.05, help="report types above this (default: 0.05)")
    add("--random-state", metavar="SEED", type=int, default=0, help="the seed for sampling spots (default: 0)")
    add("--n-jobs", metavar="N", type=int, help="threads (default: all cores)")
    for command in (demo, run):
        command.add_argument("--traceback", action="store_true", help="show where an error came from")
    return parser
