"""Fill a download cache from the test data, so that the notebooks run without internet."""

from pathlib import Path

# The name that stged downloads: the part of it that the test data hold.
_NICHENET = {
    "ligand_target_matrix_nsga2r_final.rds": "nichenet_ligand_target_subset.rds",
    "lr_network_human_21122021.rds": "nichenet_lr_network.rds",
}


def fill_cache(data_folder, cache_folder):
    """Link the stand-ins of ``data_folder`` (STGED_TEST_DATA) into ``cache_folder``, and return it for STGED_CACHE.

    They take the real files' names, so use a temporary folder and never your own cache.
    """
    resources, cache = Path(data_folder, "resources").resolve(), Path(cache_folder).resolve()
    sources = {path.name: path for path in (resources / "downloads").iterdir()}
    sources |= {name: resources / part for name, part in _NICHENET.items()}
    cache.mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        if not (cache / name).exists():
            (cache / name).symlink_to(source.resolve(strict=True))
    return str(cache)
