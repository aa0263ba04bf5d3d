from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from .._inputs.genes import gene_positions
from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._logging import listed
from .._store import Fit, Result, read_fit, read_result
from ._empty import nothing_found
from ._figure import AxesLike, first_panel, literal, panel_grid, returned
from ._tissue import Panel, draw_tissue, fit_slides
from ._umap import draw_umap

_N_BINS = 15


def pseudotime(
    data: Data,
    cell_type: str,
    *,
    kind: Literal["tissue", "umap", "trends"] = "tissue",
    genes: str | Sequence[str] | None = None,
    library_key: str | None = None,
    library_id: str | Sequence[str] | None = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    ncols: int | None = None,
    ax: AxesLike = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes | list[Axes]:
    """Plot a type's pseudotime on the tissue or on the UMAP of its subpopulations, or genes along it.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.pseudotime`.
    cell_type
        The type.
    kind
        ``"trends"`` shows each spot's expression, and the mean in bins of equally many spots as a line.
    genes
        For ``"trends"``. By default the four that rise and the four that fall most.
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
    >>> st.pl.pseudotime(adata, "Fibroblasts", kind="trends", genes=["ACTA2", "CXCL12"])
    """
    check_choice("kind", kind, ("tissue", "umap", "trends"))
    if genes is not None and kind != "trends":
        raise ValueError(f'genes are drawn by kind="trends", not by kind={kind!r}.')
    fit, cell_type = read_fit(read_table(data, table_key), key), str(cell_type)
    result = read_result(fit, "pseudotime", cell_type)
    label = "Pseudotime" + (" (arbitrary direction)" if result.params["root_kind"] == "arbitrary" else "")
    if kind == "trends":
        return _trends(fit, cell_type, result, genes, label, ax, ncols)
    panels = [Panel(cell_type, result.obs["pseudotime"], fit.spots(cell_type), label, limits=(0, 1))]
    if kind == "umap":
        return draw_umap(fit, cell_type, panels, ax=ax, ncols=ncols)
    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    return draw_tissue(slides, panels, ax=ax, ncols=ncols)


def _trends(
    fit: Fit,
    cell_type: str,
    result: Result,
    genes: str | Sequence[str] | None,
    label: str,
    ax: AxesLike,
    ncols: int | None,
) -> Axes | list[Axes]:
    if result.obs.empty:
        return nothing_found(first_panel(ax), f"No spot holds {cell_type}.")
    if genes is None:
        trends = result.tables["trends"]
        trends = trends[trends["gene"].isin(fit.adata.var_names)]
        genes = [*trends[trends["correlation"] > 0]["gene"][:4], *trends[trends["correlation"] < 0]["gene"][:4]]
        if not genes:
            return nothing_found(first_panel(ax), f"None of these genes follows the pseudotime of {cell_type}.")
    positions, times = gene_positions(fit.adata, genes), result.obs["pseudotime"].to_numpy()
    if len(missing := positions[~fit.stored_genes[positions]]):
        raise KeyError(f"The fit did not store {listed(fit.adata.var_names[missing])}. Add them to deconvolve's genes.")
    axes = panel_grid(len(positions), ax, ncols=4 if ncols is None else ncols, size=(2.8, 2.4))
    bins = np.array_split(np.argsort(times), np.clip(len(times) // 15, 1, _N_BINS))
    values = fit.values(cell_type, positions).toarray()
    for axis, name, levels in zip(axes, fit.adata.var_names[positions], values.T, strict=True):
        axis.scatter(times, levels, s=5, color="0.6", alpha=0.5, linewidths=0, rasterized=len(times) > 5000)
        # The mean of logarithms would follow depth.
        axis.plot([times[b].mean() for b in bins], [np.log1p(np.expm1(levels[b]).mean()) for b in bins], color="C3")
        axis.set_title(literal(name), fontsize="medium")
        axis.set(xlabel=literal(label, 24), ylabel=literal(f"Expression in {cell_type}", 26))
    return returned(axes)
