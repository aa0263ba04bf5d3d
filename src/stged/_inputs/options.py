"""Checks of single options. Each returns the value, or raises an error that names the argument."""

import math
from collections.abc import Collection, Hashable
from numbers import Integral, Real
from typing import TypeVar

import numpy as np
import pandas as pd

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


def check_flag(name: str, value: object) -> bool:
    """Require ``True`` or ``False``. Any text, also ``"False"``, would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_type(name: str, value: object, expected: type[T]) -> T:
    """Require an instance of a class."""
    if not isinstance(value, expected):
        raise TypeError(f"{name} must be of type {expected.__name__}, not {type(value).__name__}.")
    return value


def check_column(name: str, value: object, table: pd.DataFrame, where: str) -> pd.Series:
    """Require the name of one column of ``table``, and return that column."""
    if not isinstance(value, Hashable) or value not in table:
        raise KeyError(f"{name}={value!r} is not a column of {where}. It has: {listed(table, 20)}.")
    return table[value]


def _range(low: float, high: float, above: bool, below: bool) -> str:
    bounds = [(low, "above" if above else "of at least"), (high, "below" if below else "of at most")]
    return " and".join(f" {words} {bound:,.10g}" for bound, words in bounds if math.isfinite(bound))
