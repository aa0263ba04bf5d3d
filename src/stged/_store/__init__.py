"""The stored layout: the only code that knows slot names and the format version."""

from .fit import Fit, read_fit
from .new_fit import NewFit, fit_slots, layer_keys, write_fit
from .proportions import read_ensemble_weights, read_proportions, write_proportions
from .results import Result, read_result, results_of, write_results
from .slots import FORMAT_VERSION, check_key, safe_keys

__all__ = [
    "FORMAT_VERSION",
    "Fit",
    "NewFit",
    "Result",
    "check_key",
    "fit_slots",
    "layer_keys",
    "read_ensemble_weights",
    "read_fit",
    "read_proportions",
    "read_result",
    "results_of",
    "safe_keys",
    "write_fit",
    "write_proportions",
    "write_results",
]
