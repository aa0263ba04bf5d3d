"""A simulated tumor section with known truth."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from scipy.special import expit

from .._inputs.options import check_flag, check_integer
from .._models.shares import unit
from ..evaluate._layout import spots_and_truth
from ._simulated_genes import CELL_TYPES, FIBROBLASTS, MACROPHAGES, T_CELLS, TUMOR, draw_genes

_CELL_SIZES = np.array([1.8, 1.1, 1.2, 0.7, 0.7, 0.9])
_COUNTS_PER_GENE = 0.8  # in a cell of size 1
_CELL_SHAPE = 3  # of the gamma noise on one cell's rate of one gene
_MOST_VALUES = 50_000_000  # spots x genes of one slide
_REFERENCE_CELLS = 100  # per type
_PROGRAMS = ["interferon", "hypoxia", "lipid"]
_CLONES = ["clone A", "clone B", "clone C"]
_NESTS = np.array([[0.25, 0.25], [0.77, 0.45], [0.33, 0.77]])  # one per clone, on the unit square
_FOLLICLES = np.array([[0.70, 0.08], [0.78, 0.90]])
_REGIONS = {  # the mean mix of each, in the order of CELL_TYPES
    "tumor": [0.66, 0.09, 0.16, 0.05, 0.00, 0.04],
    "margin": [0.20, 0.16, 0.22, 0.38, 0.01, 0.03],
    "stroma": [0.00, 0.52, 0.20, 0.10, 0.02, 0.16],
    "lymphoid": [0.00, 0.05, 0.07, 0.40, 0.45, 0.03],
}


def simulated(
    *, n_spots: int = 900, n_genes: int = 600, n_slides: int = 1, return_truth: bool = False, random_state: int = 0
) -> tuple[AnnData, ...]:
    """Simulate a tumor section and a single-cell reference, with known states inside the cell types.

    Spots lie 100 units apart on a hexagonal grid. Each holds about 12 cells of six types, which differ in their
    amount of RNA. Counts are negative binomial. Genes are markers of one type, carriers of a state, or shared by
    all types. About half have the names of human genes that suit their role, among them ligands and receptors, so that
    enrichment and communication have something to find. Every value is simulated.

    ====================  ===============================================  ========================================
    Type                  Planted in it                                    Truth per spot, in ``obs``
    ====================  ===============================================  ========================================
    Tumor cells           Three subpopulations, one per nest               ``true_subpopulation``
    Fibroblasts           A gradient from left to right                    ``true_gradient``
    Macrophages           Three gene programs, each in its own patches     ``true_interferon``, ``true_hypoxia``,
                                                                           ``true_lipid``
    T cells               Genes that rise with the share of tumor cells    ``true_neighbor``
    Endothelial cells     With several slides, genes up in ``"treated"``   ``condition``
    B cells               Nothing
    ====================  ===============================================  ========================================

    No state is computed from its own type's share. Other types express the planted genes too, at a lower and
    constant level. The reference has no states, and measures each gene with its own efficiency.

    Parameters
    ----------
    n_spots
        Spots per slide, 50 or more. The layout stays the same and is sampled more finely.
    n_genes
        Genes, 320 or more. Those past the named ones are shared by all types. Spots x genes is limited to 50 million.
    n_slides
        Slides, up to 1,000. They have the same coordinates and regions, their own cells and programs' patches, and, if
        there are several, their own technical factor per gene. ``"control"`` and ``"treated"`` slides alternate.
    return_truth
        Also return each type's true counts in each spot.
    random_state
        The seed.

    Returns
    -------
    spots
        Counts in ``X``, and:

        - ``obsm["spatial"]``, and the true cell fractions in ``obsm["proportions"]``.
        - ``obs["region"]``, ``obs["n_cells"]`` and the ``true_*`` columns above, which are missing where the spot
          has no cell of the type. Numeric ones lie between 0 and 1.
        - With several slides, ``obs["library_id"]`` and ``obs["condition"]``.
        - ``var["marker_of"]``: the type that a gene marks.
        - ``var["state"]``: the state that it follows, one of ``"clone A"``, ``"clone B"``, ``"clone C"``,
          ``"gradient up"``, ``"gradient down"``, ``"interferon"``, ``"hypoxia"``, ``"lipid"``, ``"neighbor"`` and
          ``"condition"``. ``var["state_in"]`` is the type in which it does, and ``var["log2_fold_change"]`` its
          change from state 0 to state 1. Names are missing, and the change is 0, for other genes.
    reference
        Counts of 100 cells per type, labelled in ``obs["cell_type"]``.
    truth
        Only with ``return_truth``. Counts with a row per spot and type in it, named in ``obs["spot"]`` and
        ``obs["cell_type"]``, as :func:`stged.evaluate.score` takes them. A spot's rows add up to its counts.

    Examples
    --------
    >>> spots, reference = st.datasets.simulated()
    >>> st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions")
    >>> st.pl.expression(spots, "ACTA2", cell_types=["Fibroblasts"])
    """
    n_spots, n_genes = check_integer("n_spots", n_spots, 50), check_integer("n_genes", n_genes, 320)
    n_slides = check_integer("n_slides", n_slides, 1, 1000)
    check_integer("random_state", random_state, 0)
    check_flag("return_truth", return_truth)
    if n_spots * n_genes > _MOST_VALUES:
        raise ValueError(f"n_spots x n_genes is {n_spots * n_genes:,}, and the limit is {_MOST_VALUES:,}. Lower one.")
    gene_rng, reference_rng, *slide_rngs = np.random.default_rng(random_state).spawn(2 + n_slides)
    var, profiles = draw_genes(n_genes, gene_rng)
    rates = profiles * _CELL_SIZES[:, None] * _COUNTS_PER_GENE * n_genes
    coordinates = _hexagonal_grid(n_spots)
    position = (coordinates - coordinates.min(0)) / np.ptp(coordinates, axis=0)

    tables, cells, counts = [], [], []
    for slide, rng in enumerate(slide_rngs):
        obs, n_cells, states = _draw_tissue(position, rng)
        states["condition"] = np.full(n_spots, float(slide % 2))
        technical = rng.lognormal(0, 0.2 if n_slides > 1 else 0, n_genes)
        if n_slides > 1:
            obs = obs.assign(library_id=f"slide{slide + 1}", condition=["control", "treated"][slide % 2])
        tables.append(obs)
        cells.append(n_cells)
        counts.append(_draw_spots(n_cells, states, var, rates * technical, rng))

    obs = pd.concat(tables).set_axis([f"spot{j + 1}" for j in range(n_spots * n_slides)])
    if n_slides > 1:
        obs = obs.astype({name: pd.CategoricalDtype(obs[name].unique()) for name in ("library_id", "condition")})
    rows, places = sp.vstack(counts, format="csr"), np.tile(coordinates, (n_slides, 1))
    spots, truth = spots_and_truth(rows, np.vstack(cells), pd.Index(CELL_TYPES), obs, var, places)
    reference = _draw_reference(var, rates, reference_rng)
    return (spots, reference, truth) if return_truth else (spots, reference)


def _hexagonal_grid(n_spots: int) -> np.ndarray:
    row, column = np.divmod(np.arange(n_spots), round(np.sqrt(n_spots)))
    return 100 * np.column_stack([column + row % 2 / 2, row * np.sqrt(3) / 2])


def _smooth_fields(position: np.ndarray, n_fields: int, rng: np.random.Generator) -> np.ndarray:
    """Draw random fields (spots x fields) of variance 1, with patches about a fifth of the tissue wide."""
    waves = position @ rng.normal(0, 9, (2, n_fields * 30)) + rng.uniform(0, 2 * np.pi, n_fields * 30)
    return np.cos(waves).reshape(len(position), n_fields, 30).sum(2) / np.sqrt(15)


def _draw_tissue(position: np.ndarray, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, dict]:
    """Return a slide's ``obs``, its cells (spots x types), and each state's value in every spot."""
    bent = position + 0.025 * np.sin(13 * position[:, ::-1])
    to_nest, to_follicle = (np.linalg.norm(bent[:, None] - centers, axis=2) for centers in (_NESTS, _FOLLICLES))
    core, rim = (expit((radius - to_nest.min(1)) / 0.012) for radius in (0.17, 0.235))
    follicle = expit((0.14 - to_follicle.min(1)) / 0.015)
    weights = np.column_stack([core, rim - core, (1 - rim) * (1 - follicle), (1 - rim) * follicle])
    mix = unit(weights @ np.array(list(_REGIONS.values())) * np.exp(0.3 * _smooth_fields(position, 6, rng)))
    n_cells = rng.multinomial(4 + rng.poisson(8, len(mix)), unit(rng.gamma(12 * mix)))

    # The programs' fields are made uncorrelated with the mix of types and with each other.
    basis = np.linalg.qr(np.column_stack([mix, _smooth_fields(position, len(_PROGRAMS), rng)]))[0]
    programs = expit(2.5 * np.sqrt(len(mix)) * basis[:, -len(_PROGRAMS) :])
    clone = to_nest.argmin(1)
    states = {
        **dict(zip(_PROGRAMS, programs.T, strict=True)),
        **{name: (clone == i).astype(float) for i, name in enumerate(_CLONES)},
        "gradient up": position[:, 0],
        "gradient down": position[:, 0],
        "neighbor": np.minimum(unit(n_cells)[:, CELL_TYPES.index(TUMOR)] / 0.4, 1),
    }
    holds = dict(zip(CELL_TYPES, n_cells.T > 0, strict=True))
    obs = pd.DataFrame(
        {
            "region": pd.Categorical.from_codes(weights.argmax(1), list(_REGIONS)),
            "n_cells": n_cells.sum(1),
            "true_subpopulation": pd.Categorical.from_codes(np.where(holds[TUMOR], clone, -1), _CLONES),
            "true_gradient": np.where(holds[FIBROBLASTS], states["gradient up"], np.nan),
            **{f"true_{name}": np.where(holds[MACROPHAGES], states[name], np.nan) for name in _PROGRAMS},
            "true_neighbor": np.where(holds[T_CELLS], states["neighbor"], np.nan),
        }
    )
    return obs, n_cells, states


def _draw_spots(
    n_cells: np.ndarray, states: dict, var: pd.DataFrame, rates: np.ndarray, rng: np.random.Generator
) -> sp.csr_matrix:
    """Draw counts with a row for each nonzero entry of ``n_cells``."""
    spot, cell_type = np.nonzero(n_cells)
    cells = n_cells[spot, cell_type]
    depth = rng.lognormal(0, 0.25, len(n_cells))
    mean = rates[cell_type] * (cells * depth[spot])[:, None]
    for (state, name), genes in var.groupby(["state", "state_in"], observed=True).indices.items():
        rows = np.flatnonzero(cell_type == CELL_TYPES.index(name))
        mean[np.ix_(rows, genes)] *= 2 ** np.outer(states[state][spot[rows]], var["log2_fold_change"].iloc[genes])
    return _negative_binomial(mean, _CELL_SHAPE * cells[:, None], rng)


def _draw_reference(var: pd.DataFrame, rates: np.ndarray, rng: np.random.Generator) -> AnnData:
    """Draw cells with every planted gene at its middle level, on a platform with its own efficiency per gene."""
    own = np.array([var["state_in"] == name for name in CELL_TYPES])
    rates = rates * 2 ** (own * var["log2_fold_change"].to_numpy() / 2) * 2 * rng.lognormal(0, 0.6, len(var))
    labels = np.repeat(np.arange(len(CELL_TYPES)), _REFERENCE_CELLS)
    counts = _negative_binomial(rates[labels] * rng.lognormal(0, 0.3, (len(labels), 1)), _CELL_SHAPE, rng)
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical.from_codes(labels, CELL_TYPES)}, index=[f"cell{j + 1}" for j in range(len(labels))]
    )
    return AnnData(counts, obs=obs, var=var[[]])


def _negative_binomial(mean: np.ndarray, shape: np.ndarray | float, rng: np.random.Generator) -> sp.csr_matrix:
    return sp.csr_matrix(rng.poisson(rng.gamma(shape, mean / shape)).astype(np.float32))
