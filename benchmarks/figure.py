"""The README's figure: a Visium breast tumor, deconvolved with its own proportions.

python benchmarks/figure.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
from _common import module

import stged as st

adata, reference = module("workloads").visium_crop()
epithelial = dict.fromkeys(["Cancer Epithelial", "Normal Epithelial"], "Epithelial")
st.tl.deconvolve(adata, reference, cell_type_key="cell_type", rename=epithelial)
st.pl.expression(adata, ["POSTN", "CD74"], cell_types=["CAFs", "Myeloid", "Epithelial"])
plt.savefig(Path(__file__).parents[1] / "docs" / "breast.png", dpi=80, bbox_inches="tight")
