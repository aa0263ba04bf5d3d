from __future__ import annotations

import pandas as pd

from .._inputs.options import check_integer
from .._inputs.table import Data, writable
from .._logging import info
from .._parallel import serial_blas
from .._stats.programs import find_programs
from .._store import Result, read_fit, write_results
from ._states import generator, name_genes, numbered, read_states


@serial_blas()
def gene_programs(
    data: Data,
    cell_type: str,
    *,
    n_programs: int | None = None,
    n_genes: int = 500,
    min_genes: int = 5,
    library_key: str | None = None,
    key: str = "stged",
    table_key: str | None = None,
    random_state: int = 0,
    copy: bool = False,
) -> Data | None:
    """Group a type's variable genes by their spatially weighted correlation, and score each group in every spot.

    The type's share of the spot, the other types in it, its depth and its slide are taken out first. A type without
    variable genes has no programs, and its table is empty.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        A type in 30 spots or more.
    n_programs
        How many programs to form. By default their number is chosen from the data.
    n_genes
        The most variable genes to cluster, at most 2,000.
    min_genes
        The smallest program. Genes of smaller groups are left out.
    library_key
        The ``obs`` column that names the slides. By default the fit's.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    random_state
        The seed.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. With ``<type>`` as in :func:`stged.get.layer_key`, it writes:

    ``obs["stged_program_0_<type>"]``, ``obs["stged_program_1_<type>"]``, ...
        Scores with mean 0 and standard deviation 1, missing where the type is absent. :func:`stged.get.expression`
        has them as ``obs["program_0"]``, ...
    ``uns["stged"]``
        The programs' genes and their correlations, which :func:`stged.get.gene_programs` reads.

    Examples
    --------
    >>> st.tl.gene_programs(adata, "Macrophages")
    >>> st.pl.gene_programs(adata, "Macrophages", kind="tissue")
    >>> st.get.gene_programs(adata, "Macrophages").groupby("program")["gene"].agg(list)
    """
    if n_programs is not None:
        check_integer("n_programs", n_programs, 1)
    check_integer("n_genes", n_genes, check_integer("min_genes", min_genes, 2, 2000), 2000)
    rng = generator(random_state)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    cell_type = fit.cell_types[fit.index(cell_type)]

    states = read_states(fit, cell_type, library_key, rng)
    found = find_programs(states, n_programs, n_genes, min_genes)
    genes = found.genes.assign(
        program=numbered(found.genes["program"].to_numpy(), found.scores.shape[1]),
        gene=states.residuals.genes[found.genes["gene"]],
    )
    info(f"{cell_type!r} has {found.scores.shape[1]} programs of {len(genes)} genes in all.")
    tables = {
        "genes": name_genes(fit, cell_type, genes),
        "correlation": pd.DataFrame({"correlation": found.correlation.ravel()}),
        "tree": pd.DataFrame(found.tree, columns=["left", "right", "height", "n_genes"]),
    }
    params = {"n_programs": n_programs, "n_genes": n_genes, "min_genes": min_genes, "random_state": random_state}
    scores = pd.DataFrame(found.scores).add_prefix("program_")
    write_results(fit, "gene_programs", {cell_type: Result(params, tables, scores)})
    return data if copy else None
