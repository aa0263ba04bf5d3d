from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._inputs.genes import gene_positions
from .._inputs.options import check_integer
from .._inputs.table import Data, read_table
from .._logging import listed
from .._store import Fit, read_fit
from ..get._microenvironment_genes import microenvironment_genes as read_genes
from ._colors import type_colors
from ._empty import nothing_found
from ._figure import AxesLike, first_panel, literal, panel_grid
from ._heatmap import heatmap
from ._tissue import Panel, draw_tissue, fit_slides


def microenvironment_genes(
    data: Data,
    cell_type: str | None = None,
    *,
    neighbor: str | None = None,
    genes: str | Iterable[str] | None = None,
    n_genes: int = 3,
    library_key: str | None = None,
    library_id: object = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    ncols: int | None = None,
    ax: AxesLike = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes | list[Axes]:
    """Count the genes that change with each neighbor, or show them on the tissue beside the neighbor's share.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.microenvironment_genes`.
    cell_type
        The type whose genes are counted as bars, down to the left and up to the right. ``None`` draws a heatmap of
        all types, gray where a pair was not tested.
    neighbor
        Draw this type's share in the spots of ``cell_type``, and the top genes' expression in ``cell_type``.
    genes, n_genes
        With ``neighbor``, the genes to draw, or else how many of the best calls.
    library_key, library_id
        The ``obs`` column that names the slides, by default the fit's, and the slides to draw, by default all.
    image
        Whether to draw on the tissue image where there is one, or the name of the image.
    spot_size
        A factor on the spots' diameter.
    ncols
        Panels in a row.
    ax
        Axes to draw on, one per panel.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The axes, in a list if there are several.

    Examples
    --------
    >>> st.pl.microenvironment_genes(adata, "T cells")
    >>> st.pl.microenvironment_genes(adata, "T cells", neighbor="Tumor cells")
    """
    check_integer("n_genes", n_genes, 1)
    fit = read_fit(read_table(data, table_key), key)
    host = None if cell_type is None else fit.cell_types[fit.index(cell_type)]
    table = read_genes(fit.adata, host, key=key)
    if neighbor is None and genes is None:
        if table.empty:
            return nothing_found(panel_grid(1, ax)[0], f"No gene of {host or 'any type'} could be tested")
        return _all_pairs(fit, table, ax) if host is None else _bars(fit, table, host, ax)
    if host is None or neighbor is None:
        raise ValueError("Genes on the tissue need both cell_type and neighbor. Name the two types.")
    neighbor = fit.cell_types[fit.index(neighbor)]
    if genes is None:
        called = table.loc[table["significant"] & (table["neighbor"] == neighbor), "gene"]
        genes = list(called[called.isin(fit.adata.var_names[fit.stored_genes])][:n_genes])
        if not genes:
            return nothing_found(first_panel(ax), f"No stored gene of {host} was found to change with {neighbor}")
    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    return draw_tissue(slides, _panels(fit, host, neighbor, genes), ncols=ncols, ax=ax)


def _all_pairs(fit: Fit, table: pd.DataFrame, ax: AxesLike) -> Axes:
    calls = table.groupby(["cell_type", "neighbor"])["significant"].sum().unstack()
    rows, columns = ([name for name in fit.cell_types if name in names] for names in calls.axes)
    calls = calls.loc[rows, columns].rename_axis(index="Cell type", columns="Neighbor")
    marks = calls.map(lambda n: "" if pd.isna(n) else f"{n:.0f}" if n < 1000 else f"{n / 1000:.0f}k")
    return heatmap(calls, label="Genes", ax=ax, cmap="Blues", limits=(0, max(calls.max(axis=None), 5)), marks=marks)


def _bars(fit: Fit, table: pd.DataFrame, host: str, ax: AxesLike) -> Axes:
    signs = np.sign(table["effect"]) * table["significant"]
    calls = pd.DataFrame({"down": signs < 0, "up": signs > 0}).groupby(table["neighbor"]).sum()
    calls = calls.loc[calls.sum(axis=1).sort_values(kind="stable").index]
    labels, colors = [literal(name, 40) for name in calls.index], type_colors(fit.adata, fit.cell_types)
    width = 3.6 + 0.08 * min(max(map(len, calls.index)), 40)
    (axes,) = panel_grid(1, ax, size=(width, 1.2 + 0.36 * len(calls)))
    for direction, sign, alpha in [("down", -1, 0.55), ("up", 1, 1)]:
        bars = axes.barh(
            range(len(calls)), sign * calls[direction], color=[colors[n] for n in calls.index], alpha=alpha
        )
        axes.bar_label(bars, [str(n or "") for n in calls[direction]], padding=2, fontsize="small")
    reach = 1.25 * max(calls.max(axis=None), 1)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(calls)), labels)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, symmetric=True))
    axes.xaxis.set_major_formatter(lambda value, _: f"{abs(value):.0f}")
    axes.set(xlim=(-reach, reach), xlabel="Genes down | up with the neighbor", title=literal(host, 40))
    axes.grid(False)
    return axes


def _panels(fit: Fit, host: str, neighbor: str, genes: str | Iterable[str]) -> list[Panel]:
    columns, spots = gene_positions(fit.adata, genes), fit.spots(host)
    names = fit.adata.var_names[columns]
    if len(missing := names[~fit.stored_genes[columns]]):
        raise ValueError(f"The fit did not store {listed(missing)}. Add them to genes in st.tl.deconvolve.")
    share = Panel(neighbor, fit.proportions[neighbor].to_numpy()[spots], spots, "Proportion", "magma", (0, None))
    values = fit.values(host, columns).toarray().T
    return [share, *(Panel(f"{n} in {host}", v, spots, "Log expression") for n, v in zip(names, values, strict=True))]
