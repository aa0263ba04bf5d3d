"""Learn, from a sample of spots, what each type looks like in this tissue and on this platform."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._parallel import thread_map
from ..rows import Rows
from ..shares import reference_profiles, unit
from . import kernels
from .ambient import ambient_level
from .composition import tissue_composition
from .model import ProportionModel, Slide, slide_blocks, start_shares

SAMPLE_SIZE, PANEL_SIZE = 2000, 1000
PSEUDOCOUNT, BLEND = 0.8, 0.025
SIZE_POWER = 0.35  # cells differ far less in the tissue than in a dissociated reference
SWEEPS, WARM_UP = 30, 10  # stopping early regularizes: given time, rare types take over a common type's states
PRIOR_COUNTS, PRIOR_SHARE = 4.0, 0.35  # the reference weighs this many counts, plus this share of the spots' evidence
REFERENCE_SAY = 0.35  # of its cell numbers, in how common a type is taken to be
LEEWAY = 1.5  # the factor by which the prior's view of how common a type is may differ from the totals'
SLIDE_PRIOR = 20.0  # in counts per gene


def fit_proportions(
    spots: Rows, summed: np.ndarray, n_cells: np.ndarray, *, libraries: np.ndarray, n_jobs: int | None = None
) -> ProportionModel:
    """Fit to a sample of spots, none of them empty, with a code for each one's slide.

    ``summed`` is the reference's counts (types x the spots' genes, zero where it lacks one), from ``n_cells`` cells.
    """
    depths = spots.spot_totals()
    start = _start(spots.gene_totals(), depths, summed, n_cells)
    return _refine(start, spots.dense(start.genes), depths, libraries, n_cells[start.types], n_jobs)


def _start(totals: np.ndarray, depths: np.ndarray, summed: np.ndarray, n_cells: np.ndarray) -> ProportionModel:
    """Rescale each gene of the reference so that the tissue's composition gives the tissue's totals."""
    shared = np.flatnonzero((totals > 0) & summed.any(0))
    if not len(shared):
        raise ValueError(
            "No gene has counts in both the spots and the reference, so proportions cannot be estimated. "
            "Check layer and reference_layer."
        )
    types = summed.sum(1) > 0
    summed, n_cells = summed[types], n_cells[types]
    sizes = summed.sum(1) / n_cells
    totals, summed = totals[shared], summed[:, shared]
    mixture, profiles = tissue_composition(totals, summed, n_cells), reference_profiles(summed, PSEUDOCOUNT, BLEND)
    signatures = profiles * totals / (mixture @ profiles)
    composition, signatures = unit(mixture * signatures.sum(1)), unit(signatures) * (totals.sum() / depths.sum())

    specificity = np.log(signatures.max(0) / signatures.mean(0)) + 0.01
    information = specificity**1.5 * totals / (1 + totals / len(depths) / 30)
    panel = np.sort(np.argsort(-information, kind="stable")[:PANEL_SIZE])
    signatures, weights = signatures[:, panel], np.sqrt(specificity[panel])
    return ProportionModel(
        types=types,
        genes=shared[panel],
        signatures=np.ascontiguousarray(signatures, np.float32),
        weights=weights.astype(np.float32),
        contrast=_contrast(start_shares(composition)[:, None] * signatures, weights, float(np.median(depths))),
        unevenness=0.0,
        composition=composition,
        companions=np.ones((len(summed), len(summed)), np.float32),
        sizes=np.clip(sizes / np.median(sizes), 0.1, 10) ** SIZE_POWER,
        slides={},
    )


def _contrast(parts: np.ndarray, weights: np.ndarray, depth: float) -> float:
    """Measure how well one count's gene tells its type, from their mutual information. It is about 1 for scRNA-seq."""
    joint = parts * weights / (1 + depth * parts.sum(0) / kernels.SIZE)
    joint /= joint.sum()
    information = (joint * np.log(joint / joint.sum(0) / joint.sum(1, keepdims=True))).sum()
    return float(np.sqrt(2 * max(information, 0)))


def _refine(
    model: ProportionModel,
    counts: np.ndarray,
    depths: np.ndarray,
    libraries: np.ndarray,
    n_cells: np.ndarray,
    n_jobs: int | None,
) -> ProportionModel:
    """Alternate between the spots' shares and the signatures, which keep the reference's ratios as their prior."""
    start, bulk, ones = model.signatures, model.composition, np.ones_like(model.weights)
    members = {int(code): np.flatnonzero(libraries == code) for code in np.unique(libraries)}
    slides = {code: Slide(ones, ones, 0.0, float(np.median(depths[spots]))) for code, spots in members.items()}
    blocks = [(code, spots, counts[spots]) for code, spots in slide_blocks(libraries)]
    shares, panel_totals = np.tile(start_shares(model.composition), (len(counts), 1)), counts.sum(1)

    def sweep(model: ProportionModel, block: tuple[int, np.ndarray, np.ndarray]) -> np.ndarray:
        code, spots, block_counts = block
        block_shares, sums = shares[spots], np.zeros((2, *start.shape), np.float32)
        problem = model.problem(slides[code], block_counts, panel_totals[spots], depths[spots])
        kernels.sweep(*problem, block_shares, sums)
        shares[spots] = block_shares
        return sums * (model.signatures * slides[code].factors)

    for turn in range(SWEEPS):
        if turn in (WARM_UP, 2 * WARM_UP):
            for code, spots in members.items():
                slides[code] = _with_ambient(slides[code], model, counts[spots], depths[spots], shares[spots])
        sums = np.array(thread_map(partial(sweep, model), blocks, n_jobs))
        model = _with_prior(model, shares, bulk, n_cells)
        if turn >= WARM_UP:
            slides = _with_factors(slides, model, np.array([code for code, _, _ in blocks]), sums)
            model = replace(model, signatures=_signatures(model.signatures, start, *sums.sum(0)))
    return replace(model, slides=slides)


def _signatures(signatures: np.ndarray, start: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Move each type's signature toward its counts. What moves a gene in all types alike moves its prior too."""
    prior = start * (signatures / start).mean(0)
    exposure = expected / signatures
    strength = PRIOR_COUNTS + PRIOR_SHARE * exposure * prior
    return unit((observed + strength) / (exposure + strength / prior)) * start.sum(1, keepdims=True)


def _with_prior(model: ProportionModel, shares: np.ndarray, bulk: np.ndarray, n_cells: np.ndarray) -> ProportionModel:
    """Learn which types occur together: each one's mean share in the spots that hold each other one."""
    composition = shares.mean(0, dtype=float)
    together = unit(np.einsum("jk,jl->kl", shares, shares)).T * unit(n_cells * model.sizes)[:, None] ** REFERENCE_SAY
    # Left to itself, the more common of two similar types would take all of the other.
    together *= (np.clip(composition, bulk / LEEWAY, bulk * LEEWAY) / composition)[:, None]
    return replace(
        model,
        composition=composition,
        companions=np.ascontiguousarray(together, np.float32),
        unevenness=float(shares.var(0).sum() / max(1 - composition @ composition, 1e-9)),
    )


def _with_ambient(
    slide: Slide, model: ProportionModel, counts: np.ndarray, depths: np.ndarray, shares: np.ndarray
) -> Slide:
    level = ambient_level(counts, depths, shares, model.signatures * slide.factors, model.weights)
    return replace(slide, ambient=(counts / depths[:, None]).mean(0).astype(np.float32), level=level)


def _with_factors(
    slides: dict[int, Slide], model: ProportionModel, codes: np.ndarray, sums: np.ndarray
) -> dict[int, Slide]:
    """Give each slide what all types miss there in common, so that no type is spent on a batch effect.

    What another mixture of types would explain is left out, or the slides' real differences would be erased too.
    """
    effects = np.empty((len(slides), len(model.genes)))
    for effect, (code, slide) in zip(effects, slides.items(), strict=True):
        observed, expected = sums[codes == code].sum((0, 2))
        effect[:] = np.log((observed + SLIDE_PRIOR) / (expected / slide.factors + SLIDE_PRIOR))
    effects -= effects.mean(0)
    mixing = (model.signatures / (model.composition @ model.signatures)).T
    root = np.sqrt(sums[:, 1].sum((0, 1)) * model.weights)[:, None]
    effects -= (mixing @ np.linalg.lstsq(root * mixing, root * effects.T, rcond=1e-3)[0]).T
    factors = np.exp(effects.clip(-3, 3)).astype(np.float32)
    return {code: replace(slide, factors=row) for (code, slide), row in zip(slides.items(), factors, strict=True)}
