from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from matplotlib.axes import Axes

from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._store import read_fit, read_result
from ._figure import AxesLike
from ._tissue import Panel, draw_tissue, fit_slides
from ._umap import draw_umap


def fates(
    data: Data,
    cell_type: str,
    *,
    kind: Literal["tissue", "umap"] = "tissue",
    library_key: str | None = None,
    library_id: str | Sequence[str] | None = None,
    image: bool | str = True,
    spot_size: float = 1.0,
    ncols: int | None = None,
    ax: AxesLike = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes | list[Axes]:
    """Plot the probability of each of a type's fates, on the tissue or on the UMAP of its subpopulations.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.fates`.
    cell_type
        The type.
    kind
        Where to draw the spots.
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
    >>> st.pl.fates(adata, "Fibroblasts")
    """
    check_choice("kind", kind, ("tissue", "umap"))
    fit, cell_type = read_fit(read_table(data, table_key), key), str(cell_type)
    probabilities, spots = read_result(fit, "fates", cell_type).obs.filter(like="fate_"), fit.spots(cell_type)
    panels = [
        Panel(
            f"{cell_type}, fate {name.removeprefix('fate_')}", probabilities[name], spots, "Probability", limits=(0, 1)
        )
        for name in probabilities.columns
    ]
    if kind == "umap":
        return draw_umap(fit, cell_type, panels, ax=ax, ncols=ncols)
    slides = fit_slides(data, fit, library_key=library_key, library_id=library_id, image=image, spot_size=spot_size)
    return draw_tissue(slides, panels, ax=ax, ncols=ncols)
