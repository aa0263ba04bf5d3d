"""Per-spot values drawn on the tissue.

A plot of a result takes two calls, and passes on ``library_key``, ``library_id``, ``image``, ``spot_size``, ``ncols``
and ``ax`` from its own arguments::

    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    panels = [Panel(cell_type, result.obs["pseudotime"], spots=fit.spots(cell_type), label="Pseudotime")]
    return draw_tissue(slides, panels, ncols=ncols, ax=ax)

In a test, ``ax.collections[-1]`` holds the spots that have a value (``get_offsets()``, with ``get_array()`` for
numbers and ``get_facecolors()`` for categories) in the table's order, and ``ax.collections[0]`` the gray ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Colormap, ListedColormap, Normalize, to_rgba
from matplotlib.transforms import Affine2D

from ._colors import ABSENT, category_colors
from ._figure import AxesLike, colorbar, legend, literal, panel_grid, returned
from ._slides import Slide, fit_slides, read_slides

__all__ = ["Panel", "draw_tissue", "fit_slides", "read_slides"]

MOST_SHAPES = 20_000  # a slide with more spots is drawn as pixels
_IMAGE_ALPHA = 0.55  # at full strength, a stain hides the dark end of a color scale
_MOST_VECTORS = 5_000  # more shapes than this are rasterized in a PDF or SVG


@dataclass(frozen=True)
class Panel:
    """One variable to draw on every slide. Texts are escaped here, so pass them as they are."""

    title: str
    values: Any  # numbers, or categories (categorical, strings or booleans); a missing value is drawn gray
    spots: np.ndarray | None = None  # the positions in the table that ``values`` belong to; by default all, in order
    label: str | None = None  # of the color bar or the legend
    cmap: str | Colormap = "viridis"
    limits: tuple[float | None, float | None] = (None, None)  # by default those of the values on the slides drawn
    colors: Mapping[str, Any] | None = None  # per category; by default distinct ones, in the categories' order
    clipped: bool = False  # whether values may lie above the limits, which an arrow on the color bar shows


def draw_tissue(
    slides: Sequence[Slide],
    panels: Sequence[Panel],
    *,
    ax: AxesLike = None,
    ncols: int | None = None,
    shared_key: bool = False,
) -> Axes | list[Axes]:
    """Draw each panel on each slide, a panel's slides side by side on one scale.

    Parameters
    ----------
    slides
        From :func:`fit_slides` or :func:`read_slides`.
    panels
        What to draw.
    ax
        Axes to draw on, one per panel and slide. By default a new figure.
    ncols
        Axes in a row of the new figure.
    shared_key
        Draw one color bar or legend for all panels. Give them the same ``limits`` or ``colors``.

    Returns
    -------
    The axes, in a list if there are several.
    """
    axes, ncols = tissue_grid(slides, len(panels), ax, ncols)
    key_at = (len(axes) if ax is not None else ncols) - 1
    keys = []
    for i, panel in enumerate(panels):
        values, scale, colors = _encode(panel, slides)
        for j, slide in enumerate(slides, i * len(slides)):
            draw_slide(axes[j], slide, panel.title)
            _draw_spots(axes[j], slide, values[slide.rows], scale)
            if j == key_at if shared_key else slide is slides[-1]:
                keys.append((j, panel, scale, colors))
    widened = set()
    for j, panel, scale, colors in keys:
        if colors is None:
            colorbar(axes[j], scale, panel.label, clipped=panel.clipped)
        else:
            legend(axes[j], colors, panel.label, widen=ax is None and j % ncols not in widened)
            widened.add(j % ncols)
    return returned(axes)


def tissue_grid(
    slides: Sequence[Slide], n_panels: int, ax: AxesLike, ncols: int | None, side: float | None = None
) -> tuple[list[Axes], int]:
    """Return axes in the shape of the slides, one per panel and slide, and how many make a row."""
    n_axes = n_panels * len(slides)
    if ncols is None:
        ncols = len(slides) if n_panels > 1 and 2 < len(slides) <= 6 else 4 + (n_axes > 16 and len(slides) == 1)
    width, height = np.max([high - low for low, high in (slide.corners for slide in slides)], axis=0)
    side, shape = side or (4.2 if n_axes == 1 else 2.8), np.sqrt(np.clip(width / height, 0.5, 2))
    axes = panel_grid(n_axes, ax, ncols=ncols, size=(side * shape + 0.6, side / shape + 0.4))
    return axes, min(ncols, n_axes)


def draw_slide(ax: Axes, slide: Slide, title: str) -> None:
    """Frame a slide as an image is, with y running down, and draw its image if it has one."""
    if slide.image is not None:
        height, width = slide.image.pixels.shape[:2]
        placed = Affine2D(slide.image.affine) + ax.transData
        ax.imshow(slide.image.pixels, cmap="gray", alpha=_IMAGE_ALPHA, extent=(0, width, height, 0), transform=placed)
    low, high = slide.corners
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
    ax.set_anchor("E")  # centered, a panel of fixed aspect gets too small a margin, and its legend is cut off
    ax.set_title("\n".join(literal(line, 32) for line in (title, slide.name) if line), fontsize="medium")
    ax.set_axis_off()


def draw_absent(ax: Axes, slide: Slide, absent: np.ndarray) -> None:
    """Draw some of a slide's spots gray."""
    _circles(ax, slide, absent, facecolors=ABSENT)


def _encode(panel: Panel, slides: Sequence[Slide]) -> tuple[np.ndarray, ScalarMappable, dict[str, Any] | None]:
    """Return a number per spot of the table (NaN for none), its scale of colors, and for categories their legend."""
    given = pd.Series(panel.values)
    drawn = np.concatenate([slide.rows for slide in slides])
    spots = np.arange(len(given)) if panel.spots is None else panel.spots
    values = np.full(max(drawn.max(), spots.max(initial=0)) + 1, np.nan)
    if given.dtype.kind in "iuf":
        values[spots] = given.to_numpy(float, na_value=np.nan)
        norm = Normalize(*panel.limits)
        norm.autoscale_None(values[drawn][np.isfinite(values[drawn])])
        if not norm.scaled() or norm.vmin >= norm.vmax:  # type: ignore[operator]
            norm = Normalize(norm.vmin or 0, (norm.vmin or 0) + 1)
        return values, ScalarMappable(norm, colormaps.get_cmap(panel.cmap)), None
    categories = pd.Categorical(given)
    names = [str(name) for name in categories.categories]
    colors = panel.colors or category_colors(names)
    values[spots] = np.where(categories.codes >= 0, categories.codes, np.nan)
    listing = ListedColormap([colors[name] for name in names] or [ABSENT])
    used = np.unique(values[drawn][np.isfinite(values[drawn])]).astype(int)
    return values, ScalarMappable(Normalize(-0.5, listing.N - 0.5), listing), {names[k]: colors[names[k]] for k in used}


def _draw_spots(ax: Axes, slide: Slide, values: np.ndarray, scale: ScalarMappable) -> None:
    known = np.isfinite(values)
    if len(values) <= MOST_SHAPES:
        draw_absent(ax, slide, ~known)
        _circles(ax, slide, known, array=values[known], cmap=scale.cmap, norm=scale.norm).update_scalarmappable()
        return
    colors = np.zeros((len(values) + 1, 4), np.uint8)  # the last, transparent, is for pixels without a spot
    colors[:-1] = np.where(known[:, None], scale.to_rgba(values, bytes=True), 255 * np.array(to_rgba(ABSENT)))
    low, high = slide.corners
    ax.imshow(colors[slide.pixels], extent=(low[0], high[0], high[1], low[1]), origin="upper")


def _circles(ax: Axes, slide: Slide, which: np.ndarray, **style: Any) -> EllipseCollection:
    circles = EllipseCollection(
        slide.diameter,
        slide.diameter,
        0,
        units="xy",
        offsets=slide.xy[which],
        offset_transform=ax.transData,
        linewidths=0,
        rasterized=len(which) > _MOST_VECTORS,
        # Without offsets, matplotlib would draw one circle at the origin.
        visible=bool(which.any()),
        **style,
    )
    ax.add_collection(circles, autolim=False)
    return circles
