"""Estimating proportions, wherever the counts are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._inputs.reference import Reference
from .._models.proportions import SAMPLE_SIZE, ProportionModel, fit_proportions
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
    (model,) = source.run(_fit, [(sample, libraries[sample], summed, reference.n_cells)], "Composition")
    tasks = [(model, spots, libraries[spots]) for spots in source.blocks]
    return np.vstack(list(source.run(_predict, tasks, "Proportions"))), model.details()


def _fit(
    reader: Reader, spots: np.ndarray, libraries: np.ndarray, summed: np.ndarray, n_cells: np.ndarray
) -> ProportionModel:
    return fit_proportions(reader.read(spots), summed, n_cells, libraries=libraries, n_jobs=reader.n_jobs)


def _predict(reader: Reader, model: ProportionModel, spots: np.ndarray, libraries: np.ndarray) -> np.ndarray:
    return model.predict(reader.read(spots), libraries, reader.n_jobs)
