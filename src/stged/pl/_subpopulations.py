from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._inputs.genes import gene_positions
from .._inputs.options import check_choice, check_integer
from .._inputs.table import Data, read_table
from .._store import Fit, Result, read_fit, read_result
from ._empty import nothing_found
from ._figure import AxesLike, literal, panel_grid
from ._heatmap import heatmap
from ._tissue import Panel, draw_tissue, fit_slides
from ._umap import draw_umap


def subpopulations(
    data: Data,
    cell_type: str,
    *,
    kind: Literal["tissue", "umap", "markers"] = "tissue",
    n_genes: int = 5,
    library_key: str | None = None,
    library_id: str | Sequence[str] | None = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    ncols: int | None = None,
    ax: AxesLike = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes | list[Axes]:
    """Plot a type's subpopulations on the tissue or on their UMAP, or their markers.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.subpopulations`.
    cell_type
        The type.
    kind
        ``"markers"`` is a heatmap of each subpopulation's mean against the mean of all subpopulations.
    n_genes
        Markers per subpopulation.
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
    >>> st.pl.subpopulations(adata, "Tumor cells", kind="markers")
    """
    check_choice("kind", kind, ("tissue", "umap", "markers"))
    fit, cell_type = read_fit(read_table(data, table_key), key), str(cell_type)
    result = read_result(fit, "subpopulations", cell_type)
    if kind == "markers":
        return _markers(fit, cell_type, result, check_integer("n_genes", n_genes, 1), ax)
    panels = [Panel(cell_type, result.obs["subpopulation"], fit.spots(cell_type), "Subpopulation")]
    if kind == "umap":
        return draw_umap(fit, cell_type, panels, ax=ax, ncols=ncols)
    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    return draw_tissue(slides, panels, ax=ax, ncols=ncols)


def _markers(fit: Fit, cell_type: str, result: Result, n_genes: int, ax: AxesLike) -> Axes:
    markers, labels = result.tables["markers"], result.obs["subpopulation"].cat.remove_unused_categories()
    genes = markers[markers["gene"].isin(fit.adata.var_names)].groupby("subpopulation").head(n_genes)["gene"].unique()
    if not len(genes) or labels.empty:
        return nothing_found(panel_grid(1, ax)[0], f"{cell_type} has no subpopulations with markers.")
    positions = gene_positions(fit.adata, genes)
    levels = pd.DataFrame(np.expm1(fit.values(cell_type, positions).toarray()), columns=fit.adata.var_names[positions])
    means = levels.groupby(labels.array, observed=True).mean()
    table = np.log2((means / means.mean()).clip(1 / 8, 8)).rename_axis(index="Subpopulation", columns=None)
    drawn = heatmap(table, label="log2 of mean over all", ax=ax, centered=True)
    drawn.set_title(literal(cell_type, 30), fontsize="medium")
    return drawn
