"""Per-spot results as long tables."""

import pandas as pd


def by_spot(obs: pd.DataFrame) -> pd.DataFrame:
    """Turn a result's ``obs`` into a table that starts with the column ``"spot"``."""
    return obs.reset_index(names="spot")


def numbered_columns(obs: pd.DataFrame, group: str, value: str) -> pd.DataFrame:
    """Stack the columns ``<group>_0``, ``<group>_1``, ... into a row per spot and group."""
    wide = obs.filter(regex=rf"^{group}_\d+$").rename(columns=lambda name: name.removeprefix(f"{group}_"))
    return by_spot(wide).melt("spot", var_name=group, value_name=value)
