from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.cluster.hierarchy import dendrogram

from .. import get
from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._store import Result, read_fit, read_result
from ._colors import category_colors
from ._empty import nothing_found
from ._figure import AxesLike, panel_grid
from ._heatmap import heatmap
from ._tissue import Panel, draw_tissue, fit_slides
from ._umap import draw_umap


def gene_programs(
    data: Data,
    cell_type: str,
    *,
    kind: Literal["heatmap", "tissue", "umap"] = "heatmap",
    library_key: str | None = None,
    library_id: str | Sequence[str] | None = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    ncols: int | None = None,
    ax: AxesLike = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes | list[Axes]:
    """Plot a type's gene programs: their genes' correlations, or their scores on the tissue or the UMAP.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.gene_programs`.
    cell_type
        The type.
    kind
        ``"heatmap"`` has the dendrogram and the programs above it. ``"umap"`` needs :func:`stged.tl.subpopulations`.
    library_key, library_id, image, spot_size
        For the tissue, as in :func:`stged.pl.expression`. Spots without the type are gray.
    ncols, ax
        Panels in a row of a new figure, or axes to draw on, one per panel.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The axes, in a list if there are several.

    Examples
    --------
    >>> st.pl.gene_programs(adata, "Macrophages", kind="tissue")
    """
    check_choice("kind", kind, ("heatmap", "tissue", "umap"))
    fit, cell_type = read_fit(read_table(data, table_key), key), str(cell_type)
    result = read_result(fit, "gene_programs", cell_type)
    if result.tables["genes"].empty:
        return nothing_found(panel_grid(1, ax)[0], f"{cell_type} has no gene programs.")
    if kind == "heatmap":
        return _correlations(
            get.gene_programs(data, cell_type, kind="correlation", key=key, table_key=table_key), result, ax
        )
    spots = fit.spots(cell_type)
    panels = [
        Panel(f"{cell_type}, {name.replace('_', ' ')}", result.obs[name], spots, "Score", limits=(-2.5, 2.5))
        for name in result.obs.columns
    ]
    if kind == "umap":
        return draw_umap(fit, cell_type, panels, ax=ax, ncols=ncols)
    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    return draw_tissue(slides, panels, ax=ax, ncols=ncols)


def _correlations(table: pd.DataFrame, result: Result, ax: AxesLike) -> Axes:
    side = float(np.clip(0.13 * len(table), 4, 10.4)) if len(table) <= 80 else 6.0
    (axis,) = panel_grid(1, ax, size=(side + 2, 1.2 * side + 1))
    limit = float(np.quantile(np.abs(table.to_numpy()[np.triu_indices(len(table), 1)]), 0.99))
    heatmap(table, label="Spatially weighted correlation", ax=axis, centered=True, limits=(-limit, limit))
    axis.tick_params(labelsize="x-small")

    above = axis.inset_axes((0, 1.005, 1, 0.2))
    links = dendrogram(result.tables["tree"].to_numpy(float), no_plot=True)
    lines = np.stack([np.array(links["icoord"]) / 10 - 0.5, np.array(links["dcoord"])], axis=-1)
    height = lines[..., 1].max() or 1.0
    above.add_collection(LineCollection(list(lines), colors="0.3", linewidths=0.6))
    programs = result.tables["genes"]["program"].to_numpy()
    for name, color in category_colors(pd.unique(programs)).items():
        genes = np.flatnonzero(programs == name)
        above.bar(genes.mean(), -0.2 * height, len(genes), color=color)
        above.text(genes.mean(), -0.11 * height, name, ha="center", va="center", fontsize="x-small", color="white")
    above.set(xlim=axis.get_xlim(), ylim=(-0.2 * height, 1.03 * height))
    above.set_axis_off()
    return axis
