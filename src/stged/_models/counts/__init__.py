"""The count model.

Type k gives spot j an overdispersed Poisson count of gene i with mean ``E[j, k] * mu[k, i] * h[j, k, i]``: its RNA in
the spot, its signature, and a factor that its neighbors suggest. :func:`fit_counts` learns what all spots share from
a sample of them. :func:`split_counts` then divides the counts of any block of spots among the types.
"""

from .fit import REFERENCE_PRIOR, CountModel, fit_counts
from .layers import count_shares, normalize_layers, target_sums
from .section import Section
from .split import Split, split_counts

__all__ = [
    "REFERENCE_PRIOR",
    "CountModel",
    "Section",
    "Split",
    "count_shares",
    "fit_counts",
    "normalize_layers",
    "split_counts",
    "target_sums",
]
