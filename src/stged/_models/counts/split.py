"""The pass over spots: fit each one's RNA shares, then divide its counts among its types."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._parallel import pieces, thread_imap, thread_map
from ..rows import Rows
from .divide import divide
from .fit import CountModel
from .layers import empty_layers
from .misfit import excess_shares
from .neighbors import ring_weights, surroundings
from .section import Section
from .signatures import SPOT_TILE
from .sweeps import type_noise

_PIECE = 512


@dataclass(frozen=True)
class Split:
    """The divided counts of some spots."""

    layers: list[sp.csr_matrix]  # per type, its counts of the stored genes
    total_counts: np.ndarray  # spots x types, zero where the type is not reported
    misfit: np.ndarray
    gene_sums: np.ndarray  # types x genes x 2: the type's counts and all counts, over the spots that report it


def split_counts(
    model: CountModel, rows: Rows, section: Section, own: np.ndarray, stored_genes: np.ndarray, n_jobs: int | None
) -> Split:
    """Divide the counts of the spots ``own``. ``rows`` and ``section`` hold those and two rings of their neighbors."""
    proportions = section.modelled
    exposures, misfit = _fit_exposures(model, rows, section, n_jobs)
    layers = empty_layers(rows[own].lengths(stored_genes), section.present[own], len(stored_genes))
    total_counts = np.zeros((len(own), len(layers)))
    row_of = np.zeros(len(rows), np.int64)
    row_of[own] = np.arange(len(own))
    alpha = model.alpha if np.isfinite(model.alpha) else 0.0
    graph = section.graph if alpha else sp.csr_matrix(section.graph.shape, dtype=np.float32)
    panel = model.shared.panel
    genes = np.concatenate([panel, np.setdiff1d(np.arange(len(stored_genes)), panel)])
    place_of = np.argsort(genes).astype(np.uint32)

    def split(spots: np.ndarray) -> np.ndarray:
        slide = model.slides[section.libraries[spots[0]]]
        offsets = np.column_stack([layer.indptr[row_of[spots]] for layer in layers]).astype(np.int64)
        totals, sums = np.zeros(offsets.shape), np.zeros((len(layers), len(genes), 2), np.float32)
        divide(
            rows[spots].arrays,
            exposures[spots],
            type_noise(proportions[spots]),
            section.present[spots],
            place_of,
            slide.values.take(genes, axis=1),
            slide.dispersions[genes],
            slide.on_panel()[0],
            surroundings(rows, exposures, proportions, ring_weights(graph, spots), slide).arrays,
            alpha,
            stored_genes,
            np.array([layer.data.ctypes.data for layer in layers]) + offsets * layers[0].data.itemsize,
            np.array([layer.indices.ctypes.data for layer in layers]) + offsets * layers[0].indices.itemsize,
            layers[0].indices.dtype,
            totals,
            sums,
        )
        total_counts[row_of[spots]] = totals
        return sums

    # Neighbors in one piece share the work on their surroundings.
    order = own[reverse_cuthill_mckee(graph[own][:, own], symmetric_mode=True)]
    gene_sums = np.zeros((len(layers), len(genes), 2))
    for sums in thread_imap(split, _by_slide(order, section, _PIECE), n_jobs, "Splitting counts"):
        gene_sums += sums
    return Split(layers, total_counts, misfit[own], gene_sums)


def _fit_exposures(
    model: CountModel, rows: Rows, section: Section, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each type's amount of RNA in each spot, and each spot's misfit."""
    proportions = section.modelled
    exposures, misfit = np.zeros_like(proportions), np.full(len(rows), np.nan, np.float32)

    def fit(spots: np.ndarray) -> None:
        counts = rows[spots].dense(model.shared.panel)
        exposures[spots] = model.slides[section.libraries[spots[0]]].exposures(counts, proportions[spots])
        misfit[spots] = excess_shares(counts, exposures[spots], model.yardstick)

    thread_map(fit, _by_slide(np.arange(len(rows)), section, SPOT_TILE), n_jobs, "RNA shares")
    return exposures, misfit


def _by_slide(spots: np.ndarray, section: Section, size: int) -> list[np.ndarray]:
    """Cut the usable ones of some spots, in their order, into pieces that each lie on one slide."""
    spots = spots[section.usable[spots]]
    slides = [spots[section.libraries[spots] == slide] for slide in np.unique(section.libraries[spots])]
    return [slide[piece] for slide in slides for piece in pieces(len(slide), size)]
