"""Over-representation of a list of genes in gene sets."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.stats import false_discovery_control, hypergeom


def over_representation(members: sp.csr_matrix, query: np.ndarray, universe_size: int) -> pd.DataFrame:
    """Test the sets that hold a gene of the query, by the hypergeometric tail.

    ``members`` is sets x genes of the universe, of ones. ``query`` marks genes. The index gives each set's row.
    """
    overlaps = members @ query.astype(np.int64)
    hit = np.flatnonzero(overlaps)
    overlaps, sizes, query_size = overlaps[hit], np.diff(members.indptr)[hit].astype(np.int64), int(query.sum())
    pvals = np.clip(hypergeom.sf(overlaps - 1, universe_size, sizes, query_size), 0, 1)
    # A short list hits few sets, and adjusting over those alone would call nearly any such list enriched.
    family = max(members.shape[0] / 4 / max(len(hit), 1), 1)
    columns = {
        "overlap": overlaps,
        "set_size": sizes,
        "query_size": query_size,
        "universe_size": universe_size,
        "gene_ratio": overlaps / max(query_size, 1),
        "fold_enrichment": overlaps * universe_size / (sizes * query_size),
        "pval": pvals,
        "padj": np.minimum(family * false_discovery_control(pvals), 1),
    }
    return pd.DataFrame(columns, index=hit).sort_values("pval", kind="stable")
