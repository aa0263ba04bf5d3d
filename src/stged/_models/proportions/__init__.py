"""Cell-type proportions from the spots' counts and a reference. ``docs/proportions.md`` describes the method."""

from .fit import SAMPLE_SIZE, fit_proportions
from .model import ProportionModel
from .panels import panel_groups

__all__ = ["SAMPLE_SIZE", "ProportionModel", "fit_proportions", "panel_groups"]
