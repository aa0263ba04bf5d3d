"""The two keys of a plot whose dots have a color and a size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation


def dot_keys(ax: Axes, dots: ScalarMappable, color_label: str, size_label: str, areas: Mapping[str, float]) -> None:
    """Put a color bar to the upper right of ``ax``, and under it dots of the given areas."""
    to_display: Any = ax.transAxes
    corner = ax.figure.dpi_scale_trans + ScaledTranslation(1, 1, to_display)  # inches from the upper right
    bar = ax.figure.colorbar(dots, cax=ax.inset_axes((0.15, -1.45, 0.14, 1.4), transform=corner))
    bar.ax.tick_params(labelsize="small")
    bar.set_label(color_label, fontsize="small")
    handles = [Line2D([], [], marker="o", linestyle="", color="0.4", markersize=np.sqrt(a)) for a in areas.values()]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0.03, -1.55), "bbox_transform": corner}
    ax.legend(
        handles,
        areas,
        title=size_label,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        labelspacing=0.9,
        **place,
    )
