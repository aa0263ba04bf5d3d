"""What the count model knows of the spots besides their counts."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..shares import unit

# A type under the reporting cutoff stays in the model down to this share: its markers would go to the others.
SMALLEST_PROPORTION = 0.002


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

    @property
    def usable(self) -> np.ndarray:
        """Which spots are not skipped."""
        return self.present.any(1)

    def modelled(self, spots: np.ndarray) -> np.ndarray:
        """Return some spots' proportions without the traces that the model leaves out."""
        proportions = self.proportions[spots]
        return unit(proportions * (self.present[spots] | (proportions > SMALLEST_PROPORTION))).astype(np.float32)

    def with_rings(self, spots: np.ndarray) -> np.ndarray:
        """Add to some spots their neighbors and those neighbors' own."""
        reached = np.zeros(len(self.totals), bool)
        reached[spots] = True
        for _ in range(2):
            reached[self.graph[np.flatnonzero(reached)].indices] = True
        return np.flatnonzero(reached)
