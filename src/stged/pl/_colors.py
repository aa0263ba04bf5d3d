"""Colors of cell types and of other categories."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.colors import is_color_like, to_hex

from .._store import safe_keys

ABSENT = "#d4d4d4"  # a spot that does not hold the type
USER_COLORS = "stged_colors"  # in uns


def type_colors(adata: AnnData, cell_types: Iterable[str], palette: Mapping[str, Any] | None = None) -> dict[str, str]:
    """Give each cell type its color, in the order given.

    Pass all types of the fit (``fit.cell_types``) and pick from the result: a type's default color follows from its
    place among the sorted names. ``adata.uns["stged_colors"]`` overrides the defaults, and ``palette`` both.
    """
    names = list(cell_types)
    defaults = category_colors(sorted(names))
    return user_colors(adata, {name: defaults[name] for name in names}, palette)


def user_colors(adata: AnnData, defaults: Mapping[str, str], palette: Mapping[str, Any] | None) -> dict[str, str]:
    """Replace default colors by those that the user set."""
    names, colors = list(defaults), dict(defaults)
    for source, chosen in [(f"uns[{USER_COLORS!r}]", adata.uns.get(USER_COLORS)), ("palette", palette)]:
        if chosen is None:
            continue
        if not isinstance(chosen, Mapping):
            raise TypeError(f"{source} must map names to colors, but is a {type(chosen).__name__}.")
        # No key in uns may hold a "/", so a name is also found in the spelling of its layer.
        by_name = {str(name): color for name, color in chosen.items()}
        for name, spelled in zip(names, safe_keys(names), strict=True):
            color = by_name.get(name, by_name.get(spelled, colors[name]))
            if not is_color_like(color):
                raise ValueError(f"{source} gives {name!r} the value {color!r}, which is no matplotlib color.")
            colors[name] = to_hex(color)
    return colors


def category_colors(categories: Iterable[object]) -> dict[str, str]:
    """Give distinct colors, none of them gray, to categories that are not cell types. Keys are strings."""
    names = [str(name) for name in categories]
    return dict(zip(names, _distinct(len(names)), strict=True))


@cache
def _distinct(n_colors: int) -> tuple[str, ...]:
    """Start with matplotlib's own colors, and keep adding the color that looks least like any before it."""
    first = np.delete(colormaps["tab10"](range(10))[:, :3], 7, axis=0)  # the eighth is gray
    grid = np.stack(np.meshgrid(*[np.linspace(0.05, 0.95, 13)] * 3), -1).reshape(-1, 3)
    lightness, a, b = _oklab(grid).T
    colors = np.vstack([first, grid[(lightness > 0.33) & (lightness < 0.9) & (np.hypot(a, b) > 0.07)]])
    looks, distance, chosen = _oklab(colors), np.full(len(colors), np.inf), []
    for i in range(n_colors):
        chosen.append(i if i < len(first) else int(distance.argmax()))
        distance = np.minimum(distance, np.linalg.norm(looks - looks[chosen[-1]], axis=1))
    return tuple(to_hex(color) for color in colors[chosen])


def _oklab(rgb: np.ndarray) -> np.ndarray:
    """Convert to Björn Ottosson's Oklab space, in which distance follows perceived difference."""
    to_cones = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
    to_lab = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
    return np.cbrt(rgb**2.2 @ to_cones.T) @ to_lab.T
