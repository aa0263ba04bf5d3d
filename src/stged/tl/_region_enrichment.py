from __future__ import annotations

import numpy as np
import pandas as pd

from .._inputs.options import check_integer
from .._inputs.table import Data, writable
from .._stats.regions import region_test
from .._store import Result, read_fit, read_result, write_results
from ._states import generator, read_regions, slide_codes

_MOST_REGIONS = 500


def region_enrichment(
    data: Data,
    cell_type: str | None = None,
    *,
    region_key: str = "region",
    n_permutations: int = 1000,
    library_key: str | None = None,
    key: str = "stged",
    table_key: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Test whether a type's subpopulations, or the types themselves, are over-represented in annotated regions.

    Regions are shuffled among the spots of each slide. The test takes spots to be independent, which neighbors are not:
    it describes these sections, and does not compare patients.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        The type whose subpopulations are tested, among the spots that hold it. ``None`` tests every type's proportions.
    region_key
        The ``obs`` column that names the regions. Spots without one are left out.
    n_permutations
        The smallest possible p-value is one over this plus one.
    library_key
        The ``obs`` column that names the slides. By default the fit's.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    random_state
        The seed.
    n_jobs
        Threads. By default all cores.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. The table goes to ``uns["stged"]``, and :func:`stged.get.region_enrichment` reads it.

    Examples
    --------
    >>> st.tl.subpopulations(adata, "Tumor cells")
    >>> st.tl.region_enrichment(adata, "Tumor cells", region_key="region")
    >>> st.pl.region_enrichment(adata, "Tumor cells")
    """
    from scipy.stats import false_discovery_control

    check_integer("n_permutations", n_permutations, 10, 1_000_000)
    rng = generator(random_state)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    if cell_type is None:
        group, spots, members = "cell_type", np.arange(adata.n_obs), fit.proportions
    else:
        labels = read_result(fit, "subpopulations", cell_type).obs["subpopulation"]
        group, spots = "subpopulation", fit.spots(cell_type)
        members = pd.get_dummies(labels.cat.remove_unused_categories())
    regions = read_regions(fit, region_key)[spots]
    used = (regions.codes >= 0) & members.to_numpy().any(1)
    regions = regions[used].remove_unused_categories()
    if not 2 <= len(regions.categories) <= _MOST_REGIONS:
        raise ValueError(
            f"obs[{region_key!r}] names {len(regions.categories):,} regions in the spots to be tested. "
            f"region_key must be a column with 2 to {_MOST_REGIONS}."
        )

    slides = slide_codes(fit, spots[used], library_key)
    if pd.Series(regions.codes).groupby(slides).nunique().max() == 1:
        raise ValueError(
            f"obs[{region_key!r}] has one value per slide, and regions are compared within slides. To compare slides, "
            "average st.get.proportions by slide, or use st.get.pseudobulk."
        )
    test = region_test(members.to_numpy(float)[used], regions.codes, slides, n_permutations, rng, n_jobs)
    table = pd.MultiIndex.from_product([members.columns.astype(object), regions.categories]).to_frame(
        False, [group, "region"]
    )
    observed, expected, pvals = (values.T.ravel() for values in (test.observed, test.expected, test.pvals))
    table = table.assign(
        observed=observed,
        expected=expected,
        log2_enrichment=np.log2((observed + 1) / (expected + 1)),
        score=test.scores.T.ravel(),
        pval=pvals,
        padj=false_discovery_control(pvals),
    )
    params = {"region_key": region_key, "n_permutations": n_permutations, "random_state": random_state}
    write_results(fit, "region_enrichment", {cell_type: Result(params, {"enrichment": table})})
    return data if copy else None
