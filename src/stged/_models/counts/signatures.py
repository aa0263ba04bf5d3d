"""Signatures, dispersions and cell sizes, learned from a sample of spots."""

from dataclasses import dataclass

import numpy as np

from ..._parallel import pieces, thread_map
from ..rows import Rows
from ..shares import unit
from .sweeps import Genes, Trust, sweep_shares, type_noise

SWEEPS = 8  # stopping early regularizes: 20 scored worse
TAIL_SWEEPS = 5
GENE_TILE, SPOT_TILE = 256, 256
SIZE_STEP = 0.5


@dataclass(frozen=True)
class Signatures:
    """What a slide's spots share. ``values`` is scaled so that each type sums to 1 over the panel."""

    panel: np.ndarray  # the abundant genes, from which RNA shares and the graph term are fitted
    values: np.ndarray  # types x genes
    dispersions: np.ndarray
    sizes: np.ndarray  # per type, panel counts per unit of proportion, up to a common factor
    change: float = 0.0  # how far the last sweep moved the panel's signatures, as a share of their mass

    def on_panel(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the panel's signatures and dispersions."""
        return np.ascontiguousarray(self.values[:, self.panel]), self.dispersions[self.panel]

    def exposures(self, counts: np.ndarray, proportions: np.ndarray) -> np.ndarray:
        """Fit each type's amount of RNA in some spots, from their dense counts of the panel."""
        signatures, dispersions = self.on_panel()
        totals = panel_totals(counts)
        shares = prior = unit(proportions * self.sizes)
        for _ in range(SWEEPS):
            shares = sweep_shares(counts, totals, shares, prior, proportions, signatures, dispersions)
        return totals * shares


def panel_totals(counts: np.ndarray) -> np.ndarray:
    """Sum each spot. One that has counts only outside the panel still needs some RNA to divide them by."""
    return np.maximum(counts.sum(1, keepdims=True), np.float32(0.5))


def learn_signatures(
    rows: Rows,
    proportions: np.ndarray,
    start: Signatures,
    trust: Trust,
    n_jobs: int | None,
    slide_factors: tuple[np.ndarray, np.ndarray] | None = None,
) -> Signatures:
    """Fit from ``start``, which is also the prior.

    The panel's signatures alternate with the spots' RNA shares. Given those, every other gene is a small problem
    of its own. ``slide_factors`` holds each row's slide and each slide's technical effect per gene.
    """
    noise = type_noise(proportions)

    def load(genes: np.ndarray) -> tuple[np.ndarray, Genes]:
        counts, prior = rows.dense(genes), np.ascontiguousarray(start.values[:, genes])
        if slide_factors is not None:
            slides, factors = slide_factors
            counts /= factors[:, genes][slides]
        return counts, Genes(prior, prior, start.dispersions[genes])

    panel = thread_map(load, [start.panel[tile] for tile in pieces(len(start.panel), GENE_TILE)], n_jobs)
    exposures, sizes, change = _fit_panel(panel, proportions, start.sizes, trust, n_jobs)

    def fit_tail(genes: np.ndarray) -> Genes:
        counts, tile = load(genes)
        for _ in range(TAIL_SWEEPS):
            tile.sweep(counts, exposures, noise, trust)
        return tile

    others = np.setdiff1d(np.arange(len(start.dispersions)), start.panel)
    tail = thread_map(fit_tail, [others[tile] for tile in pieces(len(others), GENE_TILE)], n_jobs, "Signatures")
    values, dispersions = _joined([tile for _, tile in panel] + tail)
    order = np.argsort(np.concatenate([start.panel, others]))
    return Signatures(start.panel, np.ascontiguousarray(values[:, order]), dispersions[order], sizes, change)


def _fit_panel(
    panel: list[tuple[np.ndarray, Genes]],
    proportions: np.ndarray,
    sizes: np.ndarray,
    trust: Trust,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit the panel's tiles in place. Return the spots' exposures, the cell sizes and the last sweep's change."""
    counts, tiles = np.hstack([counts for counts, _ in panel]), [tile for _, tile in panel]
    totals, noise = panel_totals(counts), type_noise(proportions)
    shares = prior = unit(proportions * sizes)
    signatures, dispersions = _joined(tiles)

    def sweep_genes(item: tuple[np.ndarray, Genes]) -> None:
        item[1].sweep(item[0], totals * shares, noise, trust)

    def sweep_spots(j: slice) -> np.ndarray:
        return sweep_shares(counts[j], totals[j], shares[j], prior[j], proportions[j], signatures, dispersions)

    for _ in range(SWEEPS):
        thread_map(sweep_genes, panel, n_jobs)
        mass = sum(tile.signatures.sum(1, keepdims=True) for tile in tiles)
        for tile in tiles:
            tile.signatures = tile.signatures / mass
        before, (signatures, dispersions) = signatures, _joined(tiles)
        shares = np.vstack(thread_map(sweep_spots, pieces(len(counts), SPOT_TILE), n_jobs))
        sizes = sizes * ((shares.sum(0) + 1) / (prior.sum(0) + 1)) ** SIZE_STEP
        prior = unit(proportions * sizes)
    return totals * shares, sizes, float(np.abs(signatures - before).sum(1) @ shares.mean(0) / 2)


def _joined(tiles: list[Genes]) -> tuple[np.ndarray, np.ndarray]:
    return np.hstack([tile.signatures for tile in tiles]), np.concatenate([tile.dispersions for tile in tiles])
