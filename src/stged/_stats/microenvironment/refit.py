"""The count model once more, with each spot's RNA shares free.

Wrong proportions leave residuals that follow the proportions, and those would pass for effects of a neighbor.
"""

from dataclasses import dataclass

import numpy as np

from ..._models.counts.fit import on_platform
from ..._models.counts.kernels import spot_sums
from ..._models.counts.signatures import panel_totals
from ..._models.counts.sweeps import Genes, Trust
from ..._models.rows import Rows
from ..._models.shares import reference_profiles, unit
from ..._parallel import pieces, thread_map

_PANEL_GENES = 1024  # the abundant genes, which decide the shares
_TIED_SWEEPS, _FREE_SWEEPS, _TAIL_SWEEPS = 15, 40, 10
_PRIOR = Trust(10.0)
_TILE = 256
_UNIT_NOISE = 0.15  # the squared coefficient of variation, at a dispersion of 1, of a type that fills a median spot


@dataclass(frozen=True)
class Refit:
    """Counts have mean ``exposures @ signatures`` and extra variance ``dispersions * (exposures @ signatures**2)``."""

    exposures: np.ndarray  # spots x types, in median spots' worth of RNA
    signatures: np.ndarray  # types x genes
    dispersions: np.ndarray


def start_profiles(reference: np.ndarray) -> np.ndarray:
    """Turn a reference's summed counts, zeros if there is none, into profiles with softened contrasts."""
    profiles = reference_profiles(reference, 3, 0.03)
    mean = profiles.mean(0)
    return mean * (profiles / mean) ** 0.75


def refit(rows: Rows, genes: np.ndarray, proportions: np.ndarray, profiles: np.ndarray, n_jobs: int | None) -> Refit:
    """Fit some genes in some spots of one slide, from their ``profiles`` (types x these genes)."""
    shares, gene_totals = unit(proportions + 0.01).astype(np.float32), rows.gene_totals()[genes]
    order = np.argsort(-gene_totals, kind="stable")
    panel, tail = np.sort(order[:_PANEL_GENES]), np.sort(order[_PANEL_GENES:])
    counts = rows.dense(genes[panel])
    totals = panel_totals(counts)
    depth = np.median(totals)
    prior = on_platform(unit(profiles), gene_totals, (totals * shares).sum(0))
    prior = (prior * depth / prior[:, panel].sum(1, keepdims=True)).astype(np.float32)

    def start(which: np.ndarray) -> Genes:
        values = np.ascontiguousarray(prior[:, which])
        return Genes(values, values, np.ones(len(which), np.float32))

    fitted = start(panel)
    exposures = _fit_panel(counts, totals / depth * shares, fitted, depth, n_jobs)

    def fit_tail(which: np.ndarray) -> Genes:
        values, tile = rows.dense(genes[which]), start(which)
        for _ in range(_TAIL_SWEEPS):
            tile.sweep(values, exposures, _noise(exposures), _PRIOR)
        return tile

    tiles = [fitted, *thread_map(fit_tail, [tail[part] for part in pieces(len(tail), _TILE)], n_jobs)]
    back = np.argsort(np.concatenate([panel, tail]))
    signatures, dispersions = (np.hstack([getattr(t, name) for t in tiles]) for name in ("signatures", "dispersions"))
    return Refit(exposures, signatures[:, back], _UNIT_NOISE * dispersions[back])


def _noise(exposures: np.ndarray) -> np.ndarray:
    """Cells vary independently, so a type's relative variance falls with its amount."""
    return np.float32(_UNIT_NOISE) / exposures


def _fit_panel(counts: np.ndarray, exposures: np.ndarray, genes: Genes, depth: float, n_jobs: int | None) -> np.ndarray:
    """Alternate between spots and ``genes``. At first the shares move only by a factor per type."""
    sizes = exposures.sum(1, keepdims=True)
    observed, expected = np.empty_like(exposures), np.empty_like(exposures)

    def sum_spots(j: slice) -> None:
        model = exposures[j], _noise(exposures[j]), genes.signatures, genes.dispersions
        spot_sums(counts[j], *model, observed[j], expected[j])

    for sweep in range(_TIED_SWEEPS + _FREE_SWEEPS):
        thread_map(sum_spots, pieces(len(counts), 4 * _TILE), n_jobs)
        moved = exposures * observed / expected + np.float32(1e-6) * sizes
        if sweep < _TIED_SWEEPS:
            moved = exposures * (unit(moved).sum(0) / unit(exposures).sum(0))
        exposures = sizes * unit(moved)
        genes.sweep(counts, exposures, _noise(exposures), _PRIOR)
        genes.signatures = unit(genes.signatures) * np.float32(depth)
    return exposures
