"""What the tools that look within one type read from a fit."""

import numpy as np
import pandas as pd

from .._inputs.coordinates import read_libraries
from .._inputs.names import as_name
from .._inputs.options import check_column, check_integer
from .._logging import warn
from .._stats.residuals import TypeInSpots
from .._stats.states import States, find_states
from .._store import Fit

_LEAST_SPOTS = 30


def generator(random_state: int) -> np.random.Generator:
    """Check a seed and start from it."""
    return np.random.default_rng(check_integer("random_state", random_state, 0))


def slide_codes(fit: Fit, spots: np.ndarray, library_key: str | None) -> np.ndarray:
    """Return the slides of some spots as codes from 0, without gaps."""
    codes = read_libraries(fit.adata, library_key or fit.library_key).codes
    return np.unique(codes[spots], return_inverse=True)[1]


def read_regions(fit: Fit, region_key: str | None) -> pd.Categorical:
    """Return each spot's region, named by text. A spot may have none."""
    return pd.Categorical(check_column("region_key", region_key, fit.adata.obs, "adata.obs")).rename_categories(as_name)


def common_spots(fit: Fit, cell_type: str) -> np.ndarray:
    """Return the spots that hold a type, and refuse one that is in too few."""
    spots = fit.spots(cell_type)
    if len(spots) < _LEAST_SPOTS:
        raise ValueError(
            f"{cell_type!r} is in {len(spots)} spots, and looking within a type takes {_LEAST_SPOTS} or more. "
            "Choose a more common type, or merge related ones with st.tl.deconvolve's rename."
        )
    return spots


def warn_without_counts(fit: Fit) -> None:
    """Say that the guards against findings in noise rest on counts."""
    if not fit.has_counts:
        warn(
            f'The values of model="{fit.model}" carry the depth and the composition of their spots, so this tool can '
            'report structure that is not there. Confirm it with model="counts".'
        )


def read_states(fit: Fit, cell_type: str, library_key: str | None, rng: np.random.Generator) -> States:
    """Find the components of a type's expression."""
    spots = common_spots(fit, cell_type)
    warn_without_counts(fit)
    proportions, slides = fit.proportions.to_numpy(float)[spots], slide_codes(fit, spots, library_key)
    signatures = fit.signatures.to_numpy(float).T
    if fit.has_counts:
        values, amounts = fit.counts(cell_type), (fit.total_counts.to_numpy() + fit.unreported)[spots]
    else:
        values, amounts = fit.values(cell_type), proportions * fit.spot_totals.to_numpy()[spots, None]
        signatures = np.expm1(signatures) / 1e6
    graph = fit.graph[spots][:, spots].tocoo()
    graph.data = graph.data * (slides[graph.row] == slides[graph.col])
    own = fit.index(cell_type)
    return find_states(
        TypeInSpots(values, fit.has_counts, proportions, amounts, signatures, own, slides, graph.tocsr()), rng
    )


def name_genes(fit: Fit, cell_type: str, table: pd.DataFrame) -> pd.DataFrame:
    """Replace the positions in a table's ``"gene"`` by names, and add each gene's ``"count_share"``."""
    genes = table["gene"].to_numpy(int)
    names = fit.adata.var_names.to_numpy(object)[genes]
    return table.assign(gene=names, count_share=fit.count_share[cell_type].to_numpy()[genes])


def numbered(codes: np.ndarray, n_names: int) -> pd.Categorical:
    """Name groups ``"0"``, ``"1"`` and so on, as scanpy does. A code of -1 is missing."""
    return pd.Categorical.from_codes(codes, pd.Index([str(i) for i in range(n_names)], dtype=object))
