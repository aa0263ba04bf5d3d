"""The cell types' proportions on the tissue."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from .. import _store
from .._inputs.options import check_choice, check_number, check_type
from .._inputs.proportions import read_proportions
from .._inputs.table import Data, read_table
from .._logging import listed
from ._colors import type_colors, user_colors
from ._figure import AxesLike, legend, name_list, returned
from ._slides import Slide, read_slides
from ._tissue import MOST_SHAPES, Panel, draw_absent, draw_slide, draw_tissue, tissue_grid

_OTHER, _OTHER_COLOR = "Other types", "#8c8c8c"


def proportions(
    data: Data,
    *,
    kind: Literal["pie", "panels", "dominant"] | None = None,
    cell_types: str | Iterable[str] | None = None,
    groups: Mapping[str, Iterable[str]] | None = None,
    vmax: float | None = None,
    cmap: str = "viridis",
    palette: Mapping[str, Any] | None = None,
    spatial_key: str | None = None,
    library_key: str | None = None,
    library_id: str | Iterable[str] | None = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    ncols: int | None = None,
    key: str = "stged_proportions",
    table_key: str | None = None,
    ax: AxesLike = None,
) -> Axes | list[Axes]:
    """Draw the cell types' proportions on the tissue. Spots without proportions are light gray.

    Parameters
    ----------
    data
        Spots with proportions, from :func:`stged.tl.deconvolve`, :func:`stged.tl.proportions` or another tool.
    kind
        A pie per spot, a panel per type, or each spot's largest type. By default pies, and the largest type on slides
        of over 20,000 spots, where pies cannot be drawn.
    cell_types
        The types, or groups, to draw. In pies and as the largest type, the rest are dark gray.
    groups
        Types to sum, as ``{"Lymphocytes": ["T cells", "B cells"]}``. The other types stay as they are.
    vmax
        The top of all panels' color scale. By default each panel ends at its own largest value.
    cmap
        The panels' color map.
    palette
        Colors by type or group. By default those in ``uns["stged_colors"]``, or else fixed ones.
    spatial_key
        The ``obsm`` key of the coordinates. By default the fit's, or else ``"spatial"``.
    library_key
        The ``obs`` column that names the slides, by default the fit's.
    library_id
        The slides to draw side by side, by default all.
    image
        Whether to draw on the tissue image where there is one, or the name of the image.
    spot_size
        A factor on the spots' diameter.
    ncols
        Panels in a row.
    key
        The ``obsm`` key of the proportions, or the ``key_added`` of a fit.
    table_key
        The table of a SpatialData.
    ax
        Axes to draw on: one per slide, and for ``"panels"`` one per type and slide.

    Returns
    -------
    The axes, in a list if there are several.

    Examples
    --------
    >>> st.pl.proportions(spots)
    >>> st.pl.proportions(spots, kind="panels", groups={"Lymphocytes": ["T cells", "B cells"]})
    """
    check_choice("kind", kind, ["pie", "panels", "dominant", None])
    if vmax is not None:
        check_number("vmax", vmax, 0, above=True)
    adata = read_table(data, table_key)
    table, params = _read(adata, key)
    table, colors = _grouped(adata, table, groups or {}, palette)
    chosen = list(table) if cell_types is None else name_list(cell_types)
    if not chosen or not set(chosen) <= set(table):
        raise KeyError(f"cell_types={cell_types!r} must name types or groups among: {listed(table, 40)}.")
    slides = read_slides(
        data,
        adata,
        spatial_key=spatial_key or params.get("spatial_key", "spatial"),
        library_key=library_key or params.get("library_key"),
        library_id=library_id,
        image=image,
        spot_size=spot_size,
    )
    if kind == "panels":
        shown = table.where(table.any(axis=1), axis=0)
        panels = [
            Panel(name, shown[name], label="Proportion", cmap=cmap, limits=(0, vmax), clipped=bool(vmax))
            for name in chosen
        ]
        return draw_tissue(slides, panels, ax=ax, ncols=ncols, shared_key=vmax is not None)

    rest = [name for name in table if name not in chosen]
    other = _OTHER if _OTHER not in chosen else f"{_OTHER} (not chosen)"
    colors = {name: colors[name] for name in chosen} | ({other: _OTHER_COLOR} if rest else {})
    largest = max(len(slide.rows) for slide in slides)
    if kind == "dominant" or (kind is None and largest > MOST_SHAPES):
        names = dominant_types(table).astype(object).replace(dict.fromkeys(rest, other))
        return draw_tissue(
            slides, [Panel("Largest type", pd.Categorical(names, list(colors)), colors=colors)], ax=ax, ncols=ncols
        )
    if largest > MOST_SHAPES:
        raise ValueError(f'A slide has {largest:,} spots, and pies show {MOST_SHAPES:,} at most. Use kind="dominant".')
    shares = (table[chosen].assign(**{other: table[rest].sum(axis=1)}) if rest else table[chosen]).to_numpy()
    across = max(np.ptp(slide.xy, axis=0).mean() / slide.diameter for slide in slides)
    axes, ncols = tissue_grid(slides, 1, ax, ncols, side=float(np.clip(across / 6, 4.2, 10)))
    for axis, slide in zip(axes, slides, strict=True):
        draw_slide(axis, slide, "")
        _draw_pies(axis, slide, shares[slide.rows], list(colors.values()))
    legend(axes[ncols - 1 if ax is None else -1], colors, widen=ax is None)
    return returned(axes)


def dominant_types(table: pd.DataFrame) -> pd.Series:
    """Name each spot's largest type; missing for a spot without proportions."""
    codes = np.where(table.any(axis=1), table.to_numpy().argmax(1), -1)
    return pd.Series(pd.Categorical.from_codes(codes, table.columns))


def _read(adata: AnnData, key: str) -> tuple[pd.DataFrame, Mapping[str, Any]]:
    """Return the table under real names, and the parameters of the fit that it belongs to, if any."""
    check_type("key", key, str)
    for fit_key in (key, key.removesuffix("_proportions")):
        record = adata.uns.get(fit_key)
        if isinstance(record, Mapping) and "model" in record and "format_version" in record:
            fit = _store.read_fit(adata, fit_key)
            return fit.proportions, fit.params
    if key not in adata.obsm:
        raise KeyError(
            f"adata.obsm has no {key!r}. Run st.tl.proportions first, or pass as key one of: {listed(adata.obsm)}."
        )
    return read_proportions(adata, key), {}


def _grouped(
    adata: AnnData, table: pd.DataFrame, groups: Mapping[str, Iterable[str]], palette: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Sum each group's types. A group takes its first type's color, unless the user gave it one."""
    if not isinstance(groups, Mapping):
        raise TypeError(f"groups must map names to lists of cell types, but is a {type(groups).__name__}.")
    members = {str(name): name_list(types) for name, types in groups.items()}
    grouped = pd.Index([name for types in members.values() for name in types])
    single = [name for name in table if name not in grouped]
    if not (all(members.values()) and grouped.isin(table.columns).all()):
        raise KeyError(f"Each of groups must list types among: {listed(table, 40)}. Got {dict(groups)}.")
    repeated = [*grouped[grouped.duplicated()], *(name for name in members if name in single)]
    if repeated:
        raise ValueError(f"groups uses {listed(repeated)} twice: in two groups, or for a group and a type outside it.")
    colors = type_colors(adata, table.columns, palette)
    colors |= user_colors(adata, {name: colors[types[0]] for name, types in members.items()}, palette)
    sums = {name: table[types].sum(axis=1) for name, types in members.items()}
    return pd.DataFrame(sums | {name: table[name] for name in single}), colors


def _draw_pies(ax: Axes, slide: Slide, shares: np.ndarray, colors: list[str]) -> None:
    """Draw one collection of wedges per type, clockwise from the top."""
    draw_absent(ax, slide, shares.sum(1) == 0)
    starts = shares.cumsum(1) - shares
    for start, share, color in zip(starts.T, shares.T, colors, strict=True):
        here = share > 0.002  # a thinner wedge cannot be seen
        angles = 2 * np.pi * (start[here, None] + share[here, None] * np.linspace(0, 1, 25))
        centers = slide.xy[here, None]
        rims = centers + slide.diameter / 2 * np.stack([np.sin(angles), -np.cos(angles)], -1)
        vertices: Any = np.concatenate([centers, rims], axis=1)
        wedges = PolyCollection(vertices, facecolors=color, linewidths=0, rasterized=len(shares) > 2000)
        ax.add_collection(wedges, autolim=False)
