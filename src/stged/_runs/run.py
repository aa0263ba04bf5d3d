"""The steps of a deconvolution, the same wherever the counts are."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._logging import info, warn
from .._models.counts import REFERENCE_PRIOR, Section, count_shares, fit_counts, target_sums
from .._models.rows import Reader
from .._models.shares import is_present, unit
from .._store import NewFit, layer_keys
from .memory import InMemory
from .plan import Plan
from .proportions import estimate

if TYPE_CHECKING:
    from .disk import OnDisk


def run(source: InMemory | OnDisk, plan: Plan) -> NewFit:
    """Fit a model and return what is to be stored."""
    options, layout = plan.options, plan.layout
    measures = list(source.run(_measure, [(spots, plan.stored_genes) for spots in source.blocks], "Reading counts"))
    totals, lengths = (np.concatenate(parts) for parts in zip(*measures, strict=True))
    usable = (totals > 0) & (totals >= options.min_counts)
    if not usable.any():
        raise ValueError(
            f"No spot has counts and reaches min_counts={options.min_counts}. The most is {totals.max():g}."
        )
    libraries = layout.libraries.codes.astype(np.int64)
    proportions = plan.proportions
    if proportions is None:
        assert plan.reference is not None
        proportions = estimate(source, plan.reference, usable, libraries, options.random_state)[0]
    proportions = (proportions * usable[:, None]).astype(np.float32)
    section = Section(proportions, is_present(proportions, options.min_proportion), totals, libraries, layout.graph)
    if not section.usable.any():
        raise ValueError("No spot has both counts and proportions.")
    if n_shallow := int((~usable).sum()):
        warn(f"Skipping {n_shallow:,} of {len(totals):,} spots with under {max(options.min_counts, 1):g} counts.")
    keys = layer_keys(options.key_added, plan.cell_types)
    source.prepare_layers(lengths, section.present, keys, len(plan.stored_genes))

    fields = _count_model(source, section, plan) if options.model == "counts" else _paper_model(source, section, plan)
    info(f"Deconvolved {section.usable.sum():,} spots into {len(plan.cell_types)} cell types.")
    params: dict[str, Any] = asdict(options) | {
        "library_key": layout.library_key,
        "spatial_key": None if layout.coordinates is None else options.spatial_key,
        "estimated_proportions": plan.proportions is None,
        "n_genes": len(plan.stored_genes),
        "n_skipped": int((~section.usable).sum()),
        "weak_cell_types": np.array(plan.cell_types)[plan.reference.weak] if plan.reference else None,
    }
    return NewFit(
        model=params.pop("model"),
        params=params,
        proportions=pd.DataFrame(proportions, columns=plan.cell_types),
        spot_totals=totals,
        graph=layout.graph,
        reference=plan.reference.summed if plan.reference else None,
        coordinates=layout.coordinates if layout.from_element else None,
        **fields,
    )


def _measure(reader: Reader, spots: np.ndarray, stored_genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = reader.read(spots)
    return rows.spot_totals(), rows.lengths(stored_genes)


def _count_model(source: InMemory | OnDisk, section: Section, plan: Plan) -> dict[str, Any]:
    reference = plan.reference if plan.reference_weight != 0 else None
    model = fit_counts(
        source,
        section,
        reference.summed if reference else np.zeros((len(plan.cell_types), len(plan.stored_genes))),
        reference.cell_sizes if reference else None,
        alpha=None if plan.graph_weight is None else 1 / plan.graph_weight if plan.graph_weight > 1e-12 else np.inf,
        reference_prior=plan.reference_weight or REFERENCE_PRIOR,
        random_state=plan.options.random_state,
    )
    split = source.split(model, section, plan.stored_genes)
    return {
        "layers": split.layers,
        "signatures": unit(model.shared.values),
        "count_share": count_shares(split.gene_sums),
        "stored_genes": plan.stored_genes,
        "misfit": split.misfit,
        "total_counts": split.total_counts,
        "target_sums": target_sums(split.total_counts, section.present),
        "convergence": {
            "graph_weight": 1 / model.alpha,
            "reference_weight": (plan.reference_weight or REFERENCE_PRIOR) if reference else 0.0,
            "last_change": model.shared.change,
            "n_sampled": model.n_sampled,
        },
    }


def _paper_model(source: InMemory | OnDisk, section: Section, plan: Plan) -> dict[str, Any]:
    from .._models.least_squares import fit_least_squares

    assert isinstance(source, InMemory)
    fit = fit_least_squares(
        source.counts,
        section.proportions.astype(np.float64),
        section.present,
        section.graph,
        plan.reference,
        graph_weight=plan.graph_weight,
        reference_weight=plan.reference_weight,
        min_counts=plan.options.min_counts,
        stored_genes=plan.stored_genes,
        n_jobs=source.n_jobs,
    )
    return dict(vars(fit))
