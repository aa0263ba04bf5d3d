"""Per-spot values drawn on a type's UMAP."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._store import Fit, read_result
from ._colors import category_colors
from ._figure import AxesLike, colorbar, legend, literal, panel_grid, returned
from ._tissue import Panel


def draw_umap(
    fit: Fit, cell_type: str, panels: Sequence[Panel], *, ax: AxesLike = None, ncols: int | None = None
) -> Axes | list[Axes]:
    """Draw each panel, which has a value per spot of the type, on the layout that came with its subpopulations."""
    x, y = read_result(fit, "subpopulations", cell_type).obsm["X_umap"].T
    size = (4.4, 4.0) if len(panels) == 1 else (3.4, 2.9)
    axes = panel_grid(len(panels), ax, ncols=4 if ncols is None else ncols, size=size)
    style = {"s": np.clip(8000 / max(len(x), 1), 0.5, 25), "linewidths": 0, "rasterized": len(x) > 5000}
    for axis, panel in zip(axes, panels, strict=True):
        values = pd.Series(panel.values)
        if values.dtype == "category":
            colors = category_colors(values.cat.categories)
            axis.scatter(x, y, c=[colors[name] for name in values], **style)
            legend(
                axis,
                {name: colors[name] for name in sorted(set(values), key=list(colors).index)},
                panel.label,
                widen=ax is None,
            )
        else:
            low, high = panel.limits
            colorbar(axis, axis.scatter(x, y, c=values, cmap=panel.cmap, vmin=low, vmax=high, **style), panel.label)
        axis.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
        axis.set_title(literal(panel.title, 32), fontsize="medium")
    return returned(axes)
