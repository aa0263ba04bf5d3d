"""Both steps on counts in memory: learn from a sample of spots, then estimate every spot."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..rows import Rows
from ..sample import sample_spots
from .fit import fit_proportions

SAMPLE_SIZE = 2000


def estimate_proportions(
    counts: sp.csr_matrix,
    summed: np.ndarray,
    n_cells: np.ndarray,
    *,
    libraries: np.ndarray,
    n_jobs: int | None,
    random_state: int,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return cell fractions (spots x types, zeros for an empty spot) and what was learned on the way."""
    spots = Rows(counts, np.arange(counts.shape[0]))
    sample = sample_spots(spots.spot_totals() > 0, libraries, SAMPLE_SIZE, random_state)
    model = fit_proportions(spots[sample], summed, n_cells, libraries=libraries[sample], n_jobs=n_jobs)
    return model.predict(spots, libraries, n_jobs), model.details()
