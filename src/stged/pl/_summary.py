"""One figure to check a fit by."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._inputs.table import Data, read_table
from .._store import Fit, read_fit
from ._colors import type_colors
from ._figure import AxesLike, literal, panel_grid
from ._heatmap import heatmap
from ._proportions import dominant_types
from ._slides import fit_slides, slide_rows
from ._tissue import Panel, draw_tissue

_MOST_SLIDES = 4
_SMALL_MISFIT = 0.1  # the count model's scale reaches at least this, so that a good fit looks dark
_MARKERS = 30  # in all


def summary(
    data: Data,
    *,
    palette: Mapping[str, Any] | None = None,
    library_key: str | None = None,
    library_id: str | Iterable[str] | None = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    key: str = "stged",
    table_key: str | None = None,
    ax: AxesLike = None,
) -> list[Axes]:
    """Draw what to check before trusting a fit.

    The maps show each spot's largest type, and how badly the model fits it: a bright region may hold a type that the
    reference lacks. The charts, over all slides, show in how many spots each type is reported, how many counts it gets
    in them (for the paper's model, its proportion), and the genes that the fit takes for its markers.

    Parameters
    ----------
    data
        Deconvolved spots.
    palette
        Colors by cell type.
    library_key
        The ``obs`` column that names the slides, by default the fit's.
    library_id
        The slides to map, by default the first four.
    image
        Whether to draw on the tissue image where there is one, or the name of the image.
    spot_size
        A factor on the spots' diameter.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    ax
        Axes to draw on, in the order returned.

    Returns
    -------
    The axes: the largest type on each slide, the misfit on each slide, and the three charts.

    Examples
    --------
    >>> st.pl.summary(spots)[0].figure.savefig("summary.png")
    """
    fit = read_fit(read_table(data, table_key), key)
    colors = type_colors(fit.adata, fit.cell_types, palette)
    if library_id is None:
        library_id = list(slide_rows(fit.adata, library_key or fit.library_key, None))[:_MOST_SLIDES]
    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    axes = _layout(len(slides), fit.cell_types) if ax is None else panel_grid(2 * len(slides) + 3, ax)
    misfit = fit.misfit.to_numpy()
    top = float(np.quantile(np.nan_to_num(misfit), 0.995))
    limits = (0, max(top, _SMALL_MISFIT)) if fit.has_counts else (None, top)  # the paper's model's has no zero
    maps = [
        Panel("Largest type", dominant_types(fit.proportions), colors=colors),
        Panel("Misfit", misfit, cmap="magma", limits=limits, clipped=True),
    ]
    draw_tissue(slides, maps, ax=axes[:-3])
    _draw_types(axes[-3], axes[-2], fit, list(colors.values()))
    heatmap(_markers(fit), label="Relative level", ax=axes[-1], cmap="Blues", limits=(0, 1))
    axes[-1].set(title="Markers in the fit", yticklabels=[])
    for chart in axes[-3:]:
        chart.title.set_fontsize("medium")
    return axes


def _layout(n_slides: int, cell_types: list[str]) -> list[Axes]:
    rows = 1 if n_slides == 1 else 2
    heights = [4.4 if n_slides == 1 else 6, 1.6 + 0.22 * max(len(cell_types), 6)]
    width = 11 + 0.07 * min(max(map(len, cell_types)), 45)
    parts = plt.figure(figsize=(width, sum(heights)), layout="constrained").add_gridspec(2, 1, height_ratios=heights)
    grids = parts[0].subgridspec(rows, 2 * n_slides // rows), parts[1].subgridspec(1, 3, width_ratios=[1, 1, 2.6])
    return [ax for grid in grids for ax in np.ravel(np.asarray(grid.subplots()))]


def _draw_types(left: Axes, right: Axes, fit: Fit, colors: list[str]) -> None:
    positions = np.arange(len(colors))
    left.bar_label(left.barh(positions, fit.present.sum(0), color=colors), fmt="{:,.0f}", padding=2, fontsize="small")
    left.set_yticks(positions, [literal(name, 45) for name in fit.cell_types], fontsize="small")
    left.set(title="Spots that hold the type", xlabel=f"Of {fit.adata.n_obs:,} spots", xmargin=0.25)
    amounts = (fit.total_counts if fit.has_counts else fit.proportions).to_numpy()
    for k in np.flatnonzero(fit.present.any(0)):
        low, median, high = np.quantile(amounts[fit.present[:, k], k], [0.1, 0.5, 0.9])
        right.plot([low, median, high], [k] * 3, color=colors[k], marker="o", markevery=[1], linewidth=2)
    right.set(title="Proportion in them", xlabel="Median, 10th to 90th percentile", yticks=positions, yticklabels=[])
    if fit.has_counts:
        lost = fit.unassigned.sum() / (fit.spot_totals.sum() or 1)
        right.set_title(f"Counts in each\n({lost:.1%} of all are unassigned)")
        decades = np.log10(np.maximum(right.dataLim.intervalx, 1)) if fit.present.any() else [0, 0]
        right.set(xscale="log", xlim=(10 ** np.floor(decades[0]), 10 ** np.floor(decades[1] + 1)))
        right.tick_params(which="minor", labelbottom=False)
    for chart in (left, right):
        chart.set_ylim(len(colors) - 0.5, -0.5)
        chart.spines[["top", "right"]].set_visible(False)


def _markers(fit: Fit) -> pd.DataFrame:
    """Pick each type's genes that lie furthest above every other type, and scale each gene to its highest."""
    signatures = fit.signatures.fillna(0)
    values = signatures.to_numpy()
    second = np.sort(values, axis=1)[:, -2] if values.shape[1] > 1 else 0
    # The mean level damps the ratio, so that a gene of a few counts does not win.
    lead = (values.max(1) - second) / (second + 10 * values.mean() + 1e-30)
    order, per_type = np.argsort(-lead, kind="stable"), max(1, min(5, _MARKERS // values.shape[1]))
    owner = values.argmax(1)[order]
    chosen = signatures.iloc[np.concatenate([order[owner == k][:per_type] for k in range(values.shape[1])])]
    return chosen.div(chosen.max(axis=1), axis=0).T.rename_axis(index=None, columns=None)
