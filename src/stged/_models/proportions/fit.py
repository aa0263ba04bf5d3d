"""Learn, from a sample of spots, what each type looks like in this tissue and on this platform."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from ..._parallel import thread_map
from ..rows import Rows
from ..shares import reference_profiles, unit
from . import kernels
from .ambient import ambient_fractions, ambient_level
from .composition import tissue_composition
from .model import ProportionModel, Slide, slide_blocks, start_shares, tilts

PANEL_SIZE = 1000
PSEUDOCOUNT, BLEND = 1.5, 0.04
SWEEPS, WARM_UP = 40, 10
AMBIENT_SWEEPS = (10, 20)
PRIOR_COUNTS, PRIOR_SHARE = 1.0, 0.5
SLIDE_PRIOR = 20.0
SIZE_POWER = 0.4
WEIGHT_POWER = 1.0


def fit_proportions(
    counts: sp.csr_matrix | Rows,
    summed: np.ndarray,
    n_cells: np.ndarray,
    *,
    libraries: np.ndarray,
    n_jobs: int | None = None,
) -> ProportionModel:
    """Fit to a sample of spots, none of them empty, with a code for each one's slide.

    ``summed`` is the reference's counts (types x the spots' genes, zero where it lacks one), from ``n_cells`` cells.
    """
    spots = counts if isinstance(counts, Rows) else Rows(counts, np.arange(counts.shape[0]))
    depths = spots.spot_totals()
    start = _start(spots.gene_totals(), depths, summed, n_cells)
    return _refine(start, spots.dense(start.genes), depths, libraries, n_jobs)


def _start(totals: np.ndarray, depths: np.ndarray, summed: np.ndarray, n_cells: np.ndarray) -> ProportionModel:
    """Rescale each gene of the reference so that the tissue's composition gives the tissue's totals."""
    shared = np.flatnonzero((totals > 0) & summed.any(0))
    if not len(shared):
        raise ValueError(
            "No gene has counts in both the spots and the reference, so proportions cannot be estimated. "
            "Check layer and reference_layer."
        )
    sizes = np.maximum(summed.sum(1), 1) / n_cells
    totals, summed = totals[shared], summed[:, shared]
    mixture, profiles = tissue_composition(totals, summed, n_cells), reference_profiles(summed, PSEUDOCOUNT, BLEND)
    signatures = profiles * totals / (mixture @ profiles)
    composition, signatures = unit(mixture * signatures.sum(1)), unit(signatures) * (totals.sum() / depths.sum())

    specificity = np.log(signatures.max(0) / signatures.mean(0)) + 0.01
    information = specificity**1.5 * totals / (1 + totals / len(depths) / 30)
    panel = np.sort(np.argsort(-information, kind="stable")[:PANEL_SIZE])
    signatures, weights = signatures[:, panel], specificity[panel] ** WEIGHT_POWER
    return ProportionModel(
        genes=shared[panel],
        signatures=np.ascontiguousarray(signatures, np.float32),
        weights=weights.astype(np.float32),
        composition=composition,
        contrast=_contrast(start_shares(composition)[:, None] * signatures, weights, float(np.median(depths))),
        sizes=(sizes / sizes.mean()) ** SIZE_POWER,
        slides={},
        n_spots=len(depths),
    )


def _contrast(parts: np.ndarray, weights: np.ndarray, depth: float) -> float:
    """Measure how well one count's gene tells its type, from their mutual information. It is about 1 for scRNA-seq."""
    joint = parts * weights / (1 + depth * parts.sum(0) / kernels.SIZE)
    joint /= joint.sum()
    information = (joint * np.log(joint / joint.sum(0) / joint.sum(1, keepdims=True))).sum()
    return float(np.sqrt(2 * max(information, 0)))


def _refine(
    model: ProportionModel, counts: np.ndarray, depths: np.ndarray, libraries: np.ndarray, n_jobs: int | None
) -> ProportionModel:
    """Alternate between the spots' shares and the signatures, which keep the reference's ratios as their prior."""
    signatures = prior = model.signatures
    mass, panel_counts = signatures.sum(1, keepdims=True), counts.sum(1)
    members = {int(code): np.flatnonzero(libraries == code) for code in np.unique(libraries)}
    ones = np.ones_like(model.weights)
    slides = {code: Slide(ones, ones, 0.0) for code in members}
    blocks = [(code, spots, counts[spots]) for code, spots in slide_blocks(libraries)]
    shares = np.tile(start_shares(model.composition), (len(counts), 1))

    def sweep(block: tuple[int, np.ndarray, np.ndarray]) -> np.ndarray:
        code, spots, block_counts = block
        slide, block_shares = slides[code], shares[spots]
        if turn:
            own = 1 - ambient_fractions(slide.level, depths[spots])
            block_shares = unit(block_shares * tilts(composition, model.contrast, panel_counts[spots], own))
        local, sums = signatures * slide.factors, np.zeros((2, *signatures.shape), np.float32)
        amounts = slide.split(depths[spots])
        kernels.sweep(block_counts, slide.ambient, *amounts, local, local * model.weights, block_shares, *sums)
        shares[spots] = block_shares
        return sums * local

    for turn in range(SWEEPS):
        composition = shares.mean(0)
        if turn in AMBIENT_SWEEPS:
            for code, spots in members.items():
                local = signatures * slides[code].factors
                level = ambient_level(counts[spots], depths[spots], shares[spots], local, model.weights)
                ambient = (counts[spots] / depths[spots, None]).mean(0).astype(np.float32)
                slides[code] = Slide(slides[code].factors, ambient, level)
        sums = np.array(thread_map(sweep, blocks, n_jobs))
        if turn < WARM_UP:
            continue
        if len(slides) > 1:
            slides = _rescaled_slides(slides, np.array([code for code, _, _ in blocks]), sums)
        observed, expected = sums.sum(0)
        prior = prior * (signatures / prior).mean(0)
        strength = PRIOR_COUNTS + PRIOR_SHARE * expected * (prior / signatures)
        signatures = unit((observed + strength) / (expected / signatures + strength / prior)) * mass
    return replace(model, signatures=signatures, composition=shares.mean(0).astype(float), slides=slides)


def _rescaled_slides(slides: dict[int, Slide], codes: np.ndarray, sums: np.ndarray) -> dict[int, Slide]:
    """Give each slide what all types miss there in common, so that no type is spent on a batch effect."""
    observed, expected = np.array([sums[codes == code].sum((0, 2)) for code in slides]).swapaxes(0, 1)
    factors = np.array([slide.factors for slide in slides.values()])
    factors = (observed + SLIDE_PRIOR) / (expected / factors + SLIDE_PRIOR)
    factors /= np.exp(np.log(factors).mean(0))
    return {code: replace(slide, factors=row) for (code, slide), row in zip(slides.items(), factors, strict=True)}
