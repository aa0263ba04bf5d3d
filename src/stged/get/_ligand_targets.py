"""The tables of ligand activities and ligand-target links."""

from typing import Literal

import pandas as pd

from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._store import read_fit, read_result, results_of


def ligand_targets(
    data: Data,
    sender: str | None = None,
    receiver: str | None = None,
    *,
    kind: Literal["activities", "links"] = "activities",
    key: str = "stged",
    table_key: str | None = None,
) -> pd.DataFrame:
    """Return what :func:`stged.tl.ligand_targets` found, each sender and receiver's best ligands first.

    Parameters
    ----------
    data
        An AnnData or SpatialData with that result.
    sender, receiver
        The types; by default all that were run.
    kind
        Which table.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The columns ``sender``, ``receiver`` and ``ligand``, and:

    - For activities, the ``receptors`` that the receiver expresses, ``auroc``, ``aupr``, ``aupr_corrected`` (less the
      share of responding genes), ``pearson``, and ``pval`` and ``padj``: whether the ligand predicts the genes beyond
      what the other ligands' mean does.
    - For links, the ``target`` gene and its ``weight`` in the prior.

    Examples
    --------
    >>> st.get.ligand_targets(adata, "Tumor cells", "T cells", kind="links")
    """
    check_choice("kind", kind, ("activities", "links"))
    fit = read_fit(read_table(data, table_key), key)
    senders, receivers = fit.select(sender), fit.select(receiver)

    def chosen(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["sender"].isin(senders) & table["receiver"].isin(receivers)].reset_index(drop=True)

    tables = read_result(fit, "ligand_targets").tables if "ligand_targets" in results_of(fit, None) else {}
    if not tables or chosen(tables["runs"]).empty:
        types = f"{'sender' if sender is None else repr(sender)}, {'receiver' if receiver is None else repr(receiver)}"
        raise KeyError(f"No such result of ligand_targets is stored. Run st.tl.ligand_targets(data, {types}) first.")
    return chosen(tables[kind])
