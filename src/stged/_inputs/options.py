"""Checks of single options. Each returns the value, or raises an error that names the argument."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import TypeVar

from .._logging import listed

T = TypeVar("T")


def check_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: bool = False,
    below: bool = False,
) -> float:
    """Require a finite number from ``low`` to ``high``. ``above`` and ``below`` leave out the bound itself."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and low <= number <= high) or (above and number == low) or (below and number == high):
        raise ValueError(f"{name} must be a number{_range(low, high, above, below)}, not {value!r}.")
    return number


def check_integer(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> int:
    """Require an integer from ``low`` to ``high``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer{_range(low, high, False, False)}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: T, choices: Collection[T]) -> T:
    """Require one of ``choices``."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {listed(choices, 20)}, not {value!r}.")
    return value


def _range(low: float, high: float, above: bool, below: bool) -> str:
    bounds = [(low, "above" if above else "of at least"), (high, "below" if below else "of at most")]
    return " and".join(f" {words} {bound:,.10g}" for bound, words in bounds if math.isfinite(bound))
