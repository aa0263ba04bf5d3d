"""Estimating proportions, wherever the counts are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._inputs.reference import Reference
from .._models.proportions import SAMPLE_SIZE, ProportionModel, fit_proportions, panel_groups
from .._models.rows import Reader
from .._models.sample import sample_spots

if TYPE_CHECKING:
    from .disk import OnDisk
    from .memory import InMemory


def estimate(
    source: InMemory | OnDisk, reference: Reference, usable: np.ndarray, libraries: np.ndarray, random_state: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """Learn from a sample of the usable spots, then return every spot's cell fractions and what was learned."""
    sample = sample_spots(usable, libraries, SAMPLE_SIZE, random_state)
    # A type that is rich in ribosomal genes would be found wherever the platform favors them.
    summed = reference.summed * ~reference.technical
    (models,) = source.run(_fit, [(sample, libraries[sample], summed, reference.n_cells)], "Composition")
    tasks = [(models, spots, libraries[spots]) for spots in source.blocks]
    levels = np.zeros(libraries.max() + 1)
    for model in models:
        levels[list(model.slides)] = [slide.level for slide in model.slides.values()]
    details = {"n_genes": len(models[0].genes), "ambient_counts": levels}
    return np.vstack(list(source.run(_predict, tasks, "Proportions"))), details


def _fit(
    reader: Reader, spots: np.ndarray, libraries: np.ndarray, summed: np.ndarray, n_cells: np.ndarray
) -> list[ProportionModel]:
    rows, codes, models = reader.read(spots), np.unique(libraries), []
    for slides, genes in panel_groups([rows[libraries == code] for code in codes], summed):
        own = np.isin(libraries, codes[slides])
        models.append(
            fit_proportions(rows[own], summed * genes, n_cells, libraries=libraries[own], n_jobs=reader.n_jobs)
        )
    return models


def _predict(reader: Reader, models: list[ProportionModel], spots: np.ndarray, libraries: np.ndarray) -> np.ndarray:
    """Estimate each spot with its slide's model, or with the first if the sample missed the slide."""
    rows, fractions = reader.read(spots), np.zeros((len(spots), len(models[0].types)), np.float32)
    model_of = sum(i * np.isin(libraries, list(model.slides)) for i, model in enumerate(models))
    for i in np.unique(model_of):
        own = model_of == i
        fractions[own] = models[i].predict(rows[own], libraries[own], reader.n_jobs)
    return fractions
