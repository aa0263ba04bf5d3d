"""A gene in each cell type, beside the mixed spots."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from .._inputs.counts import as_csr, is_whole
from .._inputs.genes import gene_positions
from .._inputs.options import check_choice, check_flag, check_number, check_type
from .._inputs.table import Data, read_table
from .._logging import listed
from .._store import Fit, read_fit
from ._colors import ABSENT, type_colors
from ._figure import AxesLike, literal, name_list, panel_grid, returned
from ._slides import fit_slides, slide_rows
from ._tissue import Panel, draw_tissue

_TOTAL = 1e4  # of the count model's common scale; the paper's model works per million


def expression(
    data: Data,
    genes: str | Iterable[str],
    *,
    cell_types: str | Iterable[str] | None = None,
    kind: Literal["tissue", "violin"] = "tissue",
    mixed: bool = True,
    layer: str | None = None,
    vmax: float | None = None,
    cmap: str = "viridis",
    palette: Mapping[str, Any] | None = None,
    library_key: str | None = None,
    library_id: str | Iterable[str] | None = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    ncols: int | None = None,
    key: str = "stged",
    table_key: str | None = None,
    ax: AxesLike = None,
) -> Axes | list[Axes]:
    """Draw a gene's expression in each cell type beside that in the mixed spots, on one scale.

    The scale is log1p of counts per 10,000 of the type's own counts in the spot, and for the paper's model its own
    log1p of counts per million. Spots that do not hold a type are gray.

    Parameters
    ----------
    data
        Deconvolved spots.
    genes
        A gene, or several. Each has its own scale.
    cell_types
        The types to draw. By default all that some spot holds.
    kind
        Draw on the tissue, or as violins with the median and the quartiles.
    mixed
        Whether to draw the mixed spots first.
    layer
        Where the spots' raw counts are, by default where the fit read them. If those have been normalized since, the
        sum of the reported types is drawn in their place, under that name.
    vmax
        The top of the color scale. By default the highest of the panels' 99th percentiles.
    cmap
        The color map on the tissue.
    palette
        Colors of the violins, by cell type.
    library_key
        The ``obs`` column that names the slides, by default the fit's.
    library_id
        The slides to draw, by default all. They are drawn side by side on the tissue, and pooled in violins.
    image
        Whether to draw on the tissue image where there is one, or the name of the image.
    spot_size
        A factor on the spots' diameter.
    ncols
        Panels in a row.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    ax
        Axes to draw on: on the tissue one per gene, panel and slide, and for violins one per gene.

    Returns
    -------
    The axes, in a list if there are several.

    Examples
    --------
    >>> st.pl.expression(spots, "ACTA2", cell_types=["Fibroblasts", "Tumor cells"])
    >>> st.pl.expression(spots, ["ACTA2", "CD3E"], kind="violin")
    """
    check_choice("kind", kind, ["tissue", "violin"])
    check_flag("mixed", mixed)
    if layer is not None:
        check_type("layer", layer, str)
    if vmax is not None:
        check_number("vmax", vmax, 0, above=True)
    fit = read_fit(read_table(data, table_key), key)
    names = name_list(genes)
    if cell_types is None and not fit.present.any():
        raise ValueError("There is nothing to draw: no spot of the data holds a cell type.")
    types = fit.select(fit.proportions.columns[fit.present.any(0)] if cell_types is None else cell_types)
    columns = gene_positions(fit.adata, names)
    if len(columns) > len(names):  # a name that several genes have is drawn for each
        names = list(fit.adata.var_names[columns])
    if not fit.stored_genes[columns].all():
        lacking = listed(np.array(names)[~fit.stored_genes[columns]])
        raise KeyError(f"The fit did not store {lacking}: it was left out of genes=, or too rare for the model.")
    rows = np.concatenate(list(slide_rows(fit.adata, library_key or fit.library_key, library_id).values()))
    tables = [_mixed(fit, columns, layer)] if mixed else []
    tables += [(name, _of_type(fit, name, columns)) for name in types]
    unit = "log1p(counts per 10,000)" if fit.has_counts else "log1p(counts per million)"

    if kind == "violin":
        by_type = type_colors(fit.adata, fit.cell_types, palette)
        colors = [ABSENT] * mixed + [by_type[name] for name in types]
        height = 2.8 + 0.055 * max(len(title) for title, _ in tables)
        axes = panel_grid(len(names), ax, ncols=ncols or 1, size=(1.8 + 0.45 * len(tables), height))
        for i, gene in enumerate(names):
            _violins(axes[i], [(title, values[rows, i]) for title, values in tables], colors)
            axes[i].set(title=literal(gene), ylabel=unit)
        return returned(axes)

    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    panels = []
    for i, gene in enumerate(names):
        limits = 0, vmax or _top([values[rows, i] for _, values in tables])
        panels += [
            Panel(f"{gene}: {title}", values[:, i], label=unit, cmap=cmap, limits=limits, clipped=True)
            for title, values in tables
        ]
    if ncols is None and len(names) > 1 and 1 < len(tables) * len(slides) <= 7:
        ncols = len(tables) * len(slides)
    return draw_tissue(slides, panels, ax=ax, ncols=ncols, shared_key=len(names) == 1)


def _dense(matrix: Any) -> np.ndarray:
    """Load a small part of a matrix of any kind."""
    return as_csr(matrix).toarray().astype(np.float64)


def _columns(matrix: Any, columns: np.ndarray) -> np.ndarray:
    ordered, back = np.unique(columns, return_inverse=True)  # HDF5 reads only in increasing order
    return _dense(matrix[:, ordered])[:, back]


def _of_type(fit: Fit, cell_type: str, columns: np.ndarray) -> np.ndarray:
    """Return spots x genes on the common scale, NaN where the type is absent."""
    k = fit.index(cell_type)
    values = _columns(fit.adata.layers[fit.layer_key(cell_type)], columns)
    spots = fit.present[:, [k]]
    if fit.has_counts and spots.any():
        values = np.log1p(np.expm1(values) * _TOTAL / (fit.record["target_sums"][k] or 1))
    return np.where(spots, values, np.nan)


def _mixed(fit: Fit, columns: np.ndarray, layer: str | None) -> tuple[str, np.ndarray]:
    """Return a title and the mixed spots on the common scale."""
    title, counts = "Mixed spots", _raw_counts(fit, columns, layer or fit.params.get("layer"))
    totals = fit.spot_totals.to_numpy()
    if counts is None:
        if layer is not None or not fit.has_counts:
            found = (
                "The matrix that the fit read no longer holds" if layer is None else f"layer={layer!r} does not hold"
            )
            raise ValueError(f"{found} the spots' raw counts. Name them in layer, or pass mixed=False.")
        title, by_type = "Reported types, summed", fit.total_counts
        parts = (np.expm1(_of_type(fit, name, columns)) * by_type[[name]].to_numpy() for name in fit.cell_types)
        counts, totals = np.nansum(list(parts), axis=0) / _TOTAL, by_type.sum(axis=1).to_numpy()
    per = _TOTAL if fit.has_counts else 1e6
    return title, np.log1p(counts * per / np.where(totals > 0, totals, np.nan)[:, None])


def _raw_counts(fit: Fit, columns: np.ndarray, layer: str | None) -> np.ndarray | None:
    """Read some genes' counts, if the matrix is still there and its deepest spots look as they did to the fit."""
    adata = fit.adata
    if layer == "raw" and adata.raw is not None and layer not in adata.layers:
        matrix = adata.raw.X
        if not adata.raw.var_names.equals(adata.var_names):
            columns = gene_positions(adata.raw, adata.var_names[columns])
    else:
        matrix = adata.X if layer is None else adata.layers.get(layer)
    if matrix is None:
        return None
    totals = fit.spot_totals.to_numpy()
    deepest = np.sort(np.argsort(totals)[-10:])
    sample, counts = _dense(matrix[deepest]), _columns(matrix, columns)
    # Whole numbers are still counts after genes were dropped; fractional ones must have the same totals.
    unchanged = (is_whole(sample) and is_whole(counts)) or np.allclose(sample.sum(1), totals[deepest], rtol=1e-4)
    return counts if unchanged and (counts >= 0).all() else None


def _top(panels: list[np.ndarray]) -> float:
    """End a scale where a few extreme spots do not darken the rest."""
    known = [values[np.isfinite(values)] for values in panels if np.isfinite(values).any()]
    return max((np.quantile(v, 0.99) for v in known), default=0) or max((v.max() for v in known), default=0)


def _violins(ax: Axes, groups: list[tuple[str, np.ndarray]], colors: list[str]) -> None:
    for position, ((_, values), color) in enumerate(zip(groups, colors, strict=True)):
        values = values[np.isfinite(values)]
        if not len(values):
            continue
        if np.ptp(values) > 0:
            parts: Any = ax.violinplot(values, [position], widths=0.85, showextrema=False)
            parts["bodies"][0].set(facecolor=color, alpha=1)
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
        ax.vlines(position, low, high, color="black", linewidth=2)
        ax.plot(position, median, "o", color="white", markeredgecolor="black", markersize=5)
    labels = [literal(title) for title, _ in groups]
    ax.set_xticks(range(len(groups)), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.6, len(groups) - 0.4)
    ax.spines[["top", "right"]].set_visible(False)
