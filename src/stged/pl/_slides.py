"""Where the spots of each slide are drawn, and how large."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from anndata import AnnData
from scipy.spatial import KDTree

from .._inputs.coordinates import read_coordinates, read_libraries
from .._inputs.names import as_names
from .._inputs.options import check_number
from .._inputs.table import Data
from .._logging import listed, warn
from .._store import Fit
from ._figure import name_list
from ._images import Image, spatialdata_image, visium_image

_MOST_PIXELS = 1000  # along one side, for a slide that is drawn as an image


@dataclass(frozen=True)
class Slide:
    """One slide's spots: their positions in the table (``rows``) and on the page (``xy``)."""

    name: str | None  # None if the data has only one slide
    rows: np.ndarray
    xy: np.ndarray
    diameter: float
    image: Image | None

    @property
    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest (x, y) to show."""
        margin = self.diameter + 0.01 * np.ptp(self.xy, axis=0).max()
        return self.xy.min(0) - margin, self.xy.max(0) + margin

    @cached_property
    def pixels(self) -> np.ndarray:
        """For each pixel of a grid between the corners, the index into ``rows`` of the spot that covers it, or -1."""
        low, high = self.corners
        step = max(self.diameter / 3, (high - low).max() / _MOST_PIXELS)
        counts = np.ceil((high - low) / step).astype(int)
        x, y = (a + (np.arange(n) + 0.5) * (b - a) / n for a, b, n in zip(low, high, counts, strict=True))
        # 0.75 diameters reach the corners of a square bin.
        reach = 0.75 * max(self.diameter, step)
        nearest = KDTree(self.xy).query(np.stack(np.meshgrid(x, y), -1), distance_upper_bound=reach)[1]
        return np.where(nearest < len(self.xy), nearest, -1)


def fit_slides(
    data: Data,
    fit: Fit,
    *,
    library_key: str | None = None,
    library_id: object = None,
    image: bool | str = True,
    spot_size: float = 1.0,
) -> list[Slide]:
    """Lay out the slides of a fit, with its own coordinates and, by default, its own ``library_key``."""
    return read_slides(
        data,
        fit.adata,
        spatial_key=fit.spatial_key or "spatial",
        library_key=library_key or fit.library_key,
        library_id=library_id,
        image=image,
        spot_size=spot_size,
    )


def read_slides(
    data: Data,
    adata: AnnData,
    *,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    library_id: object = None,
    image: bool | str = True,
    spot_size: float = 1.0,
) -> list[Slide]:
    """Lay out the slides of ``adata``, the table of ``data``.

    Parameters
    ----------
    data, adata
        What the user passed, and its table.
    spatial_key
        The ``obsm`` key of the coordinates. Of three dimensions, the first two are drawn.
    library_key
        The ``obs`` column that names the slides.
    library_id
        The slide, or a list of slides, to draw. By default all.
    image
        Whether to draw on the tissue image where there is one, or the name of the image.
    spot_size
        A factor on the spots' diameter, which by default follows their spacing.
    """
    check_number("spot_size", spot_size, 0, above=True)
    if adata.n_obs == 0:
        raise ValueError("There is nothing to draw: the data has no spots.")
    coordinates = read_coordinates(data, adata, spatial_key)
    slides, wanted = [], image if isinstance(image, str) else None
    for name, rows in slide_rows(adata, library_key, library_id).items():
        title = name if len(rows) < adata.n_obs else None
        rows = rows[~np.isnan(coordinates[rows, 0])]
        if not len(rows):
            raise ValueError(f"No spot of {name!r} has coordinates. Choose other slides with library_id.")
        xy, background = coordinates[rows, :2], None
        # A fit keeps an element's centroids under "<key>_spatial". Other coordinates are in no image's frame.
        if image and data is not adata and data.images and spatial_key.endswith("spatial"):
            background, xy = spatialdata_image(data, adata, rows, wanted) or (None, xy)
        elif image and spatial_key == "spatial":
            background = visium_image(adata, name, library_key is None and title is None, wanted)
        diameter = spot_size * _spacing(xy) * (1 if background is None else 0.8)
        slides.append(Slide(title, rows, xy, diameter, background))
    return slides


def slide_rows(adata: AnnData, library_key: str | None, library_id: object) -> dict[str, np.ndarray]:
    """Return the positions of the spots of each slide in ``library_id``, by default of all."""
    libraries = read_libraries(adata, library_key)
    names = as_names(libraries.categories)
    chosen = names if library_id is None else name_list(library_id)
    if not chosen or not set(chosen) <= set(names):
        known = (
            f"The slides: {listed(names, 20)}."
            if library_key or len(names) > 1
            else "Name the obs column of slides in library_key."
        )
        raise KeyError(f"library_id={library_id!r} names no slide. {known}")
    return {name: np.flatnonzero(libraries.codes == names.index(name)) for name in chosen}


def _spacing(xy: np.ndarray) -> float:
    """Measure the usual distance to the nearest other position. Scattered points get enough to be seen."""
    distinct = np.unique(xy[:, 0] + 1j * xy[:, 1])
    if len(distinct) < 0.75 * len(xy):
        warn(
            "Many spots lie on top of each other. If they are of several slides, name their obs column in library_key."
        )
    if len(distinct) < 2:
        return 1.0
    points = np.column_stack([distinct.real, distinct.imag])
    distances = KDTree(points, balanced_tree=False).query(points[:: 1 + len(points) // 2000], k=2)[0][:, 1]
    return max(float(np.median(distances)), np.ptp(points, axis=0).max() / max(150, 3 * np.sqrt(len(points))))
