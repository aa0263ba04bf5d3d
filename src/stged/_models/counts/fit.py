"""The count model's global parameters, from samples of bounded size."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..rows import Rows
from ..sample import sample_spots
from ..shares import reference_profiles, unit
from .misfit import yardstick
from .neighbors import ALPHAS, alpha_likelihoods, ring_weights, surroundings
from .section import Section
from .signatures import Signatures, learn_signatures

PANEL_GENES = 2048
SAMPLE_COUNTS, FEWEST_SPOTS, MOST_SPOTS = 25e6, 2048, 16384  # shallow spots need a larger sample
PROBES, PROBE_GENES = 96, 512  # the spots and genes that choose alpha
REFERENCE_PSEUDOCOUNT, REFERENCE_BLEND = 2, 0.4
REFERENCE_PRIOR = 5.0  # in counts per type and gene
SLIDE_PRIOR = 30.0  # the same, for the shared signatures as the prior of one slide's
SIZE_POWER = 0.8  # cells differ less in the tissue than in a reference

Read = Callable[[np.ndarray], Rows]


@dataclass(frozen=True)
class CountModel:
    """Everything that :func:`split_counts` needs besides a block of spots."""

    shared: Signatures
    slides: dict[int, Signatures]
    alpha: float
    yardstick: np.ndarray
    n_sampled: int


def fit_counts(
    read: Read,
    section: Section,
    reference: np.ndarray,
    cell_sizes: np.ndarray | None,
    *,
    alpha: float | None,
    reference_prior: float | None,
    random_state: int,
    n_jobs: int | None,
) -> CountModel:
    """Learn signatures across slides, each slide's departure from them, and the strength of the graph term.

    ``read`` returns the counts of the spots at some sorted positions. ``reference`` holds summed counts by type and
    gene, all zero if there is none. An ``alpha`` of ``None`` is chosen from the data.
    """
    usable, libraries = section.usable, section.libraries
    size = int(np.clip(SAMPLE_COUNTS / section.totals[usable].mean(), FEWEST_SPOTS, MOST_SPOTS))
    sample = sample_spots(usable, libraries, size, random_state, section.present)
    rows, proportions = read(sample), section.modelled(sample)
    start, factors = _start(rows, proportions, section.totals[sample], libraries[sample], reference, cell_sizes)
    strength = REFERENCE_PRIOR if reference_prior is None else reference_prior
    shared = learn_signatures(rows, proportions, start, strength, n_jobs, factors)
    del rows

    slides = dict.fromkeys(np.unique(libraries[usable]).tolist(), shared)
    for slide in slides if len(slides) > 1 else ():
        spots = sample_spots(usable & (libraries == slide), libraries, size, random_state, section.present)
        slides[slide] = _slide_signatures(read(spots), section.modelled(spots), section.totals[spots], shared, n_jobs)
    if alpha is None:
        probes = sample_spots(usable, libraries, PROBES, random_state)
        groups = ((probes[libraries[probes] == slide], slides[slide]) for slide in np.unique(libraries[probes]))
        alpha = _best_alpha(read, section, groups)
    return CountModel(shared, slides, alpha, yardstick(reference, shared), len(sample))


def _start(
    rows: Rows,
    proportions: np.ndarray,
    totals: np.ndarray,
    libraries: np.ndarray,
    reference: np.ndarray,
    cell_sizes: np.ndarray | None,
) -> tuple[Signatures, tuple[np.ndarray, np.ndarray] | None]:
    """Move the reference to the spots' platform, choose the panel, and find each slide's factor per gene."""
    profiles = reference_profiles(reference, REFERENCE_PSEUDOCOUNT, REFERENCE_BLEND)
    sizes = np.ones(len(reference)) if cell_sizes is None else (cell_sizes / cell_sizes.mean()) ** SIZE_POWER
    exposures = totals[:, None] * unit(proportions * sizes)
    slides = np.unique(libraries, return_inverse=True)[1]
    members = [np.flatnonzero(slides == slide) for slide in range(slides.max() + 1)]
    observed = np.array([rows[spots].gene_totals() for spots in members])
    amounts = np.array([exposures[spots].sum(0) for spots in members])
    prior = unit(_on_platform(profiles, observed.sum(0), amounts.sum(0)))
    panel = np.sort(np.argsort(-prior.mean(0), kind="stable")[:PANEL_GENES])
    start = _scaled_to_panel(panel, prior, np.ones(prior.shape[1]), sizes)
    if len(members) == 1:
        return start, None
    return start, (slides, ((observed + 5) / (amounts @ prior + 5)).astype(np.float32))


def _slide_signatures(
    rows: Rows, proportions: np.ndarray, totals: np.ndarray, shared: Signatures, n_jobs: int | None
) -> Signatures:
    """Refit on one slide. A gene's factor for all types is free; a single type moves only on strong evidence."""
    mass = shared.values.sum(1)
    amounts = totals @ unit(proportions * shared.sizes * mass)
    prior = _on_platform(shared.values / mass[:, None], rows.gene_totals(), amounts)
    start = _scaled_to_panel(shared.panel, prior, shared.dispersions, shared.sizes * mass)
    return learn_signatures(rows, proportions, start, SLIDE_PRIOR, n_jobs)


def _on_platform(profiles: np.ndarray, gene_totals: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Scale each gene, in all types alike, so that the types' amounts of RNA explain its total."""
    return profiles * (gene_totals + 0.1) / (amounts @ profiles + 0.1)


def _scaled_to_panel(panel: np.ndarray, profiles: np.ndarray, dispersions: np.ndarray, sizes: np.ndarray) -> Signatures:
    mass = profiles[:, panel].sum(1)
    values, sizes = profiles / mass[:, None], sizes * mass
    return Signatures(panel, values.astype(np.float32), dispersions.astype(np.float32), sizes.astype(np.float32))


def _best_alpha(read: Read, section: Section, groups: Iterable[tuple[np.ndarray, Signatures]]) -> float:
    """Choose the alpha under which their neighbors best predict some spots, given by slide with its signatures."""
    scores = np.zeros(len(ALPHAS))
    for probes, model in groups:
        spots = section.with_rings(probes)
        rows, own, proportions = read(spots), np.searchsorted(spots, probes), section.modelled(spots)
        exposures = model.exposures(rows.dense(model.panel), proportions)
        model = replace(model, panel=model.panel[:: -(-len(model.panel) // PROBE_GENES)])
        around = surroundings(rows, exposures, proportions, ring_weights(section.graph, probes)[:, spots], model)
        scores += alpha_likelihoods(rows[own].dense(model.panel), exposures[own], proportions[own], around, model)
    return ALPHAS[int(scores.argmax())]
