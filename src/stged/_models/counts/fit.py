"""The count model's global parameters, from samples of bounded size."""

from dataclasses import dataclass, replace

import numpy as np

from ..rows import Reader, Rows, Source
from ..sample import sample_spots
from ..shares import reference_profiles, unit
from .misfit import yardstick
from .neighbors import ALPHAS, alpha_likelihoods, ring_weights, surroundings
from .section import Section
from .signatures import Signatures, learn_signatures
from .sweeps import Trust

PANEL_GENES = 2048
SAMPLE_COUNTS, FEWEST_SPOTS, MOST_SPOTS = 25e6, 2048, 16384  # shallow spots need a larger sample
PROBES, PROBE_GENES = 96, 512  # the spots and genes that choose alpha
REFERENCE_PSEUDOCOUNT, REFERENCE_BLEND = 2, 1 / 3
REFERENCE_PRIOR, REFERENCE_SHARE = 3.0, 0.1  # see Trust
SLIDE_PRIOR = 10.0  # in counts, for the shared signatures as the prior of one slide's
SIZE_POWER = 0.8  # cells differ less in the tissue than in a reference
MOST_PROBED_SLIDES = 4


@dataclass(frozen=True)
class CountModel:
    """Everything that :func:`split_counts` needs besides a block of spots."""

    shared: Signatures
    slides: dict[int, Signatures]
    alpha: float
    yardstick: np.ndarray
    n_sampled: int


def fit_counts(
    source: Source,
    section: Section,
    reference: np.ndarray,
    cell_sizes: np.ndarray | None,
    *,
    alpha: float | None,
    reference_prior: float,
    random_state: int,
) -> CountModel:
    """Learn signatures across slides, each slide's departure from them, and the strength of the graph term.

    ``reference`` holds summed counts by type and gene, all zero if there is none. An ``alpha`` of ``None`` is chosen
    from the data.
    """
    usable, libraries = section.usable, section.libraries
    size = int(np.clip(SAMPLE_COUNTS / section.totals[usable].mean(), FEWEST_SPOTS, MOST_SPOTS))
    sample = sample_spots(usable, libraries, size, random_state, section.present)
    task = (
        sample,
        section[sample],
        reference,
        cell_sizes,
        Trust(reference_prior, REFERENCE_SHARE if reference.any() else 0.0),
    )
    (shared,) = source.run(_shared_signatures, [task], "Signatures")

    slides = dict.fromkeys(np.unique(libraries[usable]).tolist(), shared)
    if len(slides) > 1:
        samples = [
            sample_spots(usable & (libraries == s), libraries, size, random_state, section.present) for s in slides
        ]
        tasks = [(spots, section[spots], shared) for spots in samples]
        slides = dict(zip(slides, source.run(_slide_signatures, tasks, "Signatures by slide"), strict=True))

    if alpha is None:
        probed = list(slides)[:: -(-len(slides) // MOST_PROBED_SLIDES)]
        probes = [
            sample_spots(usable & (libraries == s), libraries, PROBES // len(probed), random_state) for s in probed
        ]
        groups = [(*section.around(own), slides[slide]) for own, slide in zip(probes, probed, strict=True)]
        alpha = ALPHAS[int(np.argmax(sum(source.run(_score_alphas, groups, "Graph weight"))))]
    return CountModel(shared, slides, alpha, yardstick(reference, shared), len(sample))


def _shared_signatures(
    reader: Reader,
    spots: np.ndarray,
    sample: Section,
    reference: np.ndarray,
    cell_sizes: np.ndarray | None,
    trust: Trust,
) -> Signatures:
    rows = reader.read(spots)
    start, factors = _start(rows, sample, reference, cell_sizes)
    return learn_signatures(rows, sample.modelled, start, trust, reader.n_jobs, factors)


def _start(
    rows: Rows,
    sample: Section,
    reference: np.ndarray,
    cell_sizes: np.ndarray | None,
) -> tuple[Signatures, tuple[np.ndarray, np.ndarray] | None]:
    """Move the reference to the spots' platform, choose the panel, and find each slide's factor per gene."""
    profiles = reference_profiles(reference, REFERENCE_PSEUDOCOUNT, REFERENCE_BLEND)
    sizes = np.ones(len(reference)) if cell_sizes is None else (cell_sizes / cell_sizes.mean()) ** SIZE_POWER
    exposures = sample.totals[:, None] * unit(sample.modelled * sizes)
    slides = np.unique(sample.libraries, return_inverse=True)[1]
    members = [np.flatnonzero(slides == slide) for slide in range(slides.max() + 1)]
    observed = np.array([rows[spots].gene_totals() for spots in members])
    amounts = np.array([exposures[spots].sum(0) for spots in members])
    prior = unit(on_platform(profiles, observed.sum(0), amounts.sum(0)))
    panel = np.sort(np.argsort(-prior.mean(0), kind="stable")[:PANEL_GENES])
    start = _scaled_to_panel(panel, prior, np.ones(prior.shape[1]), sizes)
    if len(members) == 1:
        return start, None
    return start, (slides, ((observed + 5) / (amounts @ prior + 5)).astype(np.float32))


def _slide_signatures(reader: Reader, spots: np.ndarray, sample: Section, shared: Signatures) -> Signatures:
    """Refit on one slide. A gene's factor for all types is free; a single type moves only on strong evidence."""
    rows, mass = reader.read(spots), shared.values.sum(1)
    amounts = sample.totals @ unit(sample.modelled * shared.sizes * mass)
    prior = on_platform(shared.values / mass[:, None], rows.gene_totals(), amounts)
    start = _scaled_to_panel(shared.panel, prior, shared.dispersions, shared.sizes * mass)
    return learn_signatures(rows, sample.modelled, start, Trust(SLIDE_PRIOR), reader.n_jobs)


def on_platform(profiles: np.ndarray, gene_totals: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Scale each gene, in all types alike, so that the types' amounts of RNA explain its total."""
    return profiles * (gene_totals + 0.1) / (amounts @ profiles + 0.1)


def _scaled_to_panel(panel: np.ndarray, profiles: np.ndarray, dispersions: np.ndarray, sizes: np.ndarray) -> Signatures:
    mass = profiles[:, panel].sum(1)
    values, sizes = profiles / mass[:, None], sizes * mass
    return Signatures(panel, values.astype(np.float32), dispersions.astype(np.float32), sizes.astype(np.float32))


def _score_alphas(
    reader: Reader, spots: np.ndarray, section: Section, own: np.ndarray, model: Signatures
) -> np.ndarray:
    """Score each alpha by how well their neighbors predict the probes, which are ``spots[own]``."""
    rows, proportions = reader.read(spots), section.modelled
    exposures = model.exposures(rows.dense(model.panel), proportions)
    model = replace(model, panel=model.panel[:: -(-len(model.panel) // PROBE_GENES)])
    around = surroundings(rows, exposures, proportions, ring_weights(section.graph, own), model)
    return alpha_likelihoods(rows[own].dense(model.panel), exposures[own], proportions[own], around, model)
