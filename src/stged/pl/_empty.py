"""The plot of a result without findings."""

from matplotlib.axes import Axes

from ._figure import literal


def nothing_found(ax: Axes, message: str) -> Axes:
    """Say in place of a plot that there is nothing to show. That is a result, so a loop over types goes on."""
    ax.text(0.5, 0.5, literal(message, 45), ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax
