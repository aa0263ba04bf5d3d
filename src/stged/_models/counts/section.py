"""What the count model knows of the spots besides their counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..shares import unit

# A type under the reporting cutoff stays in the model down to this share: its markers would go to the others.
SMALLEST_PROPORTION = 0.002
_FLOOR = 1e-6  # for a reported type: its noise, one over its proportion, must fit in float32


@dataclass(frozen=True)
class Section:
    """Per spot: proportions, the types that it reports, its total count, its slide and its neighbors."""

    proportions: np.ndarray
    present: np.ndarray
    totals: np.ndarray
    libraries: np.ndarray
    graph: sp.csr_matrix

    def __getitem__(self, spots: np.ndarray) -> "Section":
        rows = (values[spots] for values in (self.proportions, self.present, self.totals, self.libraries))
        proportions, present, totals, libraries = rows
        return Section(proportions, present, totals, libraries, self.graph[spots][:, spots])

    @cached_property
    def usable(self) -> np.ndarray:
        """Which spots are not skipped."""
        return np.any(self.present, axis=1)

    @cached_property
    def modelled(self) -> np.ndarray:
        """The proportions without the traces that the model leaves out."""
        kept = self.present | (self.proportions > SMALLEST_PROPORTION)
        return unit(np.maximum(self.proportions, _FLOOR) * kept).astype(np.float32)

    def around(self, own: np.ndarray) -> tuple[np.ndarray, "Section", np.ndarray]:
        """Add two rings of neighbors to some spots. Return all their positions, their section, and ``own`` in it."""
        spots = own
        for _ in range(2):
            spots = np.union1d(spots, self.graph[spots].indices)
        return spots, self[spots], np.searchsorted(spots, own)
