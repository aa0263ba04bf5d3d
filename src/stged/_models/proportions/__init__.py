"""Cell-type proportions from the spots' counts and a reference. ``docs/proportions.md`` describes the method."""

from .estimate import SAMPLE_SIZE, estimate_proportions
from .fit import fit_proportions
from .model import ProportionModel

__all__ = ["SAMPLE_SIZE", "ProportionModel", "estimate_proportions", "fit_proportions"]
