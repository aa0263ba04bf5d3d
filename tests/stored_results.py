"""Reading every result of a fixture through the public API."""

import numpy as np
import pandas as pd

import stged as st


def tables(adata):
    for key in ("stged_proportions", "own", "stged_ensemble"):
        yield key, st.get.proportions(adata, key)
    for key in ("stged", "paper"):
        rows = st.get.expression(adata, key=key)
        yield f"{key}: expression", rows.obs.assign(X=np.ravel(rows.X.sum(1)))
        yield f"{key}: genes", st.get.expression(adata, "T/NK cells (CD8+)", key=key).var
        yield f"{key}: microenvironment_genes", st.get.microenvironment_genes(adata, key=key)
    yield "pseudobulk", pd.DataFrame({"counts": st.get.pseudobulk(adata).X.sum(1)})
    yield "types in regions", st.get.region_enrichment(adata)
    yield "subpopulations in regions", st.get.region_enrichment(adata, "Tumor cells")
    yield "fates", st.get.fates(adata, "Fibroblasts")
    yield "communication", st.get.communication(adata)
    for reader, subject, kinds in [
        (st.get.subpopulations, ["Tumor cells"], ["markers", "spots"]),
        (st.get.pseudotime, ["Fibroblasts"], ["spots", "trends"]),
        (st.get.gene_programs, ["Macrophages"], ["genes", "spots"]),
        (st.get.ligand_targets, [], ["activities", "links"]),
    ]:
        for kind in kinds:
            yield f"{reader.__name__}: {kind}", reader(adata, *subject, kind=kind)


def digest(adata):
    """Reduce each column to one value: a sum weighted by position, or the first names."""

    def reduced(column):
        if column.dtype.kind in "biuf":
            return float(np.nansum(column.to_numpy(float) * np.arange(1, len(column) + 1)))
        return "|".join(map(str, column.dropna()[:3]))

    return {f"{name}, {column}": reduced(table[column]) for name, table in tables(adata) for column in table}
