"""The counts that a stored fit was made from, for tools that need them again."""

import numpy as np
from scipy.sparse import csr_matrix

from .._store import Fit
from .counts import read_counts, slot_name

_TOLERANCE = 1e-3  # relative; the layers are float32 logarithms
_CHECKED_SPOTS = 500


def read_raw_counts(fit: Fit, layer: str | None) -> csr_matrix:
    """Read ``layer``, by default the fit's own, and refuse it unless it holds the fit's counts. Never write to them."""
    layer = fit.params.get("layer") if layer is None else layer
    counts = read_counts(fit.adata, layer)
    totals, stored = np.asarray(counts.sum(1, dtype=np.float64)).ravel(), fit.spot_totals.to_numpy()
    changed = ~np.isclose(totals, stored, rtol=1e-5)
    # Lower totals are also what dropping genes leaves, and then only the layers can tell.
    if changed.any() and ((changed & (totals > stored)).any() or not _fits_the_layers(fit, counts)):
        spot = changed.argmax()
        raise ValueError(
            f"{slot_name(fit.adata, layer, 'adata')} does not hold the counts that were deconvolved: spot "
            f"{fit.adata.obs_names[spot]!r} has {totals[spot]:,.6g} and had {stored[spot]:,.6g}. "
            "Name the layer that holds them with layer, or run st.tl.deconvolve again."
        )
    return counts


def _fits_the_layers(fit: Fit, counts: csr_matrix) -> bool:
    """Compare a sample of spots. The types' counts and the unassigned rest must add up, if the model has counts."""
    sample, genes = np.arange(0, counts.shape[0], -(-counts.shape[0] // _CHECKED_SPOTS)), fit.stored_genes
    observed = counts[sample][:, genes].toarray()
    assigned = np.zeros(observed.shape)
    for cell_type, holds in zip(fit.cell_types, fit.present.T, strict=True):
        values = fit.counts(cell_type) if fit.has_counts else fit.values(cell_type)
        assigned[holds[sample]] += values[np.isin(fit.spots(cell_type), sample)][:, genes].toarray()
    if not fit.has_counts:
        return not assigned[observed == 0].any()
    rest = observed - assigned
    allowed = fit.unassigned.to_numpy()[sample] + _TOLERANCE * fit.spot_totals.to_numpy()[sample]
    return bool((rest >= -_TOLERANCE * observed).all() and (rest.sum(1) <= allowed).all())
