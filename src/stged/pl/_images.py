"""The tissue image behind a slide's spots."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from .._logging import listed, warn

_LONGEST_SIDE = 2000  # pixels


@dataclass(frozen=True)
class Image:
    """Pixels (rows x columns, gray or RGB), and the 3 x 3 affine map from (column, row) to the spots' frame."""

    pixels: np.ndarray
    affine: np.ndarray


def visium_image(adata: AnnData, library: str, only_slide: bool, name: str | None) -> Image | None:
    """Find a slide's image in ``uns["spatial"]``, where scanpy and squidpy put it. Its frame is ``obsm["spatial"]``."""
    libraries = adata.uns.get("spatial", {})
    entries = {key: entry for key, entry in libraries.items() if isinstance(entry, dict)}
    entry = next(iter(entries.values())) if only_slide and len(entries) == 1 else entries.get(library, {})
    if not entry and (others := [key for key in entries if entries[key].get("images")]):
        warn(f"uns['spatial'] has images of {listed(others)} but not {library!r}. Key them by the slides' names.")
    images, factors = entry.get("images", {}), entry.get("scalefactors", {})
    usable = sorted(key for key in images if f"tissue_{key}_scalef" in factors)  # "hires" comes before "lowres"
    name = _chosen(name, usable)
    if name is None:
        return None
    size = 1 / factors[f"tissue_{name}_scalef"]
    return _thinned(np.asarray(images[name]), np.diag([size, size, 1]))


def spatialdata_image(data: Any, adata: AnnData, rows: np.ndarray, name: str | None) -> tuple[Image, np.ndarray] | None:
    """Find an image that shares a coordinate system with the element that ``rows`` annotate, and the spots in it."""
    from spatialdata import get_centroids
    from spatialdata.transformations import get_transformation

    link = adata.uns.get("spatialdata_attrs")
    regions = adata.obs[link["region_key"]].iloc[rows].unique() if link else []
    element = data.get(regions[0]) if len(regions) == 1 else None
    systems = [] if element is None else list(get_transformation(element, get_all=True))
    shared = {
        key: system
        for key, image in data.images.items()
        for system in systems
        if system in get_transformation(image, get_all=True) and "z" not in _level(image).dims
    }
    # Several slides may all lie in "global". A system that holds fewer other shapes is the slide's own.
    crowd = {s: sum(s in get_transformation(e, get_all=True) for e in data.shapes.values()) for s in systems}
    name = _chosen(name, sorted(shared, key=lambda key: crowd[shared[key]]))
    if name is None:
        return None
    level = _level(data.images[name])
    affine = get_transformation(level, shared[name]).to_affine_matrix(("x", "y"), ("x", "y"))
    channels = level.transpose("y", "x", "c").data
    centers = get_centroids(element, coordinate_system=shared[name]).compute()
    spots = centers.loc[adata.obs[link["instance_key"]].iloc[rows], ["x", "y"]].to_numpy(float)
    return _thinned(channels if channels.shape[2] == 3 else channels[..., 0], affine), spots


def _level(image: Any) -> Any:
    """Of a pyramid, take the coarsest level that is still sharp in a figure."""
    if not hasattr(image, "children"):
        return image
    levels = [next(iter(node.values())) for node in image.children.values()]
    sharp = [level for level in levels if max(level.shape) >= _LONGEST_SIDE / 2]
    return sharp[-1] if sharp else levels[0]


def _chosen(name: str | None, usable: list[str]) -> str | None:
    if name is not None and name not in usable:
        raise KeyError(f"image={name!r} names no image of this slide. Its images: {listed(usable)}.")
    return name or next(iter(usable), None)


def _thinned(pixels: Any, affine: np.ndarray) -> Image:
    step = -(-max(pixels.shape[:2]) // _LONGEST_SIDE)
    pixels = np.asarray(pixels[::step, ::step])
    if pixels.dtype != np.uint8 and pixels.max() > 1:
        pixels = pixels / np.float32(pixels.max())
    return Image(pixels, affine @ np.diag([step, step, 1]))
