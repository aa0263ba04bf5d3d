"""The genes of the simulated tissue. The names are human genes, chosen to suit each role. No value is measured."""

import numpy as np
import pandas as pd

from .._models.shares import unit

TUMOR, FIBROBLASTS, MACROPHAGES = "Tumor cells", "Fibroblasts", "Macrophages"
T_CELLS, B_CELLS, ENDOTHELIAL = "T cells", "B cells", "Endothelial cells"
CELL_TYPES = [TUMOR, FIBROBLASTS, MACROPHAGES, T_CELLS, B_CELLS, ENDOTHELIAL]

_MARKERS = {
    TUMOR: "KRT8 KRT18 KRT19 KRT7 EPCAM CDH1 MUC1 CLDN3 CLDN4 CLDN7 ELF3 ERBB2 EGFR MET SDC1 SDC4 MDK MIF VEGFA CD24",
    FIBROBLASTS: "COL1A1 COL1A2 COL3A1 COL6A1 COL6A2 DCN LUM FN1 PDGFRA PDGFRB CXCL12 CSF1 HGF THBS2 FGF7 GAS6 THY1 "
    "VCAN FBLN1 PCOLCE",
    MACROPHAGES: "CD68 CD14 CD163 LYZ AIF1 TYROBP FCER1G C1QA C1QB C1QC CSF1R SPP1 CCR1 MRC1 CD86 TGFB1 HBEGF MERTK "
    "ITGAM MS4A7",
    T_CELLS: "CD3D CD3E CD3G CD2 CD8A CD8B CD247 LCK ZAP70 IL7R CD28 CCL5 CXCR4 CD40LG NKG7 GZMA GZMK CD7 LAT ITK",
    B_CELLS: "MS4A1 CD79A CD79B CD19 CD22 CD40 CD74 BANK1 BLK PAX5 CXCR5 CR2 FCER2 TNFRSF13C BLNK SPIB FCRL1 VPREB3 "
    "POU2AF1 CD72",
    ENDOTHELIAL: "PECAM1 VWF CDH5 CLDN5 KDR FLT1 TEK TIE1 ENG ESAM EGFL7 PLVAP RAMP2 CD34 PDGFB DLL4 ACKR1 ERG EMCN "
    "ROBO4",
}

# state: the type that it is planted in, its genes' fold change from the state's lowest value to its highest, the genes
_STATES = {
    "clone A": (TUMOR, 5, "MKI67 TOP2A CDK1 CCNB1 CCNA2 CDC20 UBE2C BIRC5 AURKA AURKB PLK1 BUB1 CENPF TPX2 NUSAP1"),
    "clone B": (TUMOR, 5, "KRT5 KRT14 KRT17 KRT6A KRT16 TP63 SFN DSP DSG3 PKP1 LAMB3 LAMC2 ITGB4 ITGA6 COL17A1"),
    "clone C": (TUMOR, 5, "HSPA5 XBP1 ATF4 DDIT3 HERPUD1 DNAJB9 PDIA4 PDIA6 HSP90B1 CALR MANF SEL1L EDEM1 ERN1 HYOU1"),
    "gradient up": (
        FIBROBLASTS,
        8,
        "ACTA2 TAGLN MYL9 TPM1 TPM2 CNN1 CALD1 MYLK POSTN COL11A1 COL10A1 COL12A1 COL5A1 COL5A2 MMP11 MMP14 LOX LOXL2 "
        "CTHRC1 INHBA",
    ),
    "gradient down": (
        FIBROBLASTS,
        1 / 8,
        "IL6 CXCL1 CXCL2 CXCL14 CCL2 LIF C3 C7 CFD CFH C1R C1S SERPING1 PI16 DPT GSN IGF1 HAS1 PTGDS APOD",
    ),
    "interferon": (MACROPHAGES, 6, "ISG15 IFIT1 IFIT2 IFIT3 MX1 MX2 OAS1 OAS2 OAS3 RSAD2 IFI6 IFI44L IRF7 STAT1 OASL"),
    "hypoxia": (MACROPHAGES, 6, "SLC2A1 HK2 PFKP ALDOA PGK1 ENO1 ENO2 PKM LDHA PDK1 BNIP3 NDRG1 ADM EGLN3 DDIT4"),
    "lipid": (MACROPHAGES, 6, "APOE APOC1 LPL LIPA ABCA1 ABCG1 NR1H3 PLIN2 FABP4 FABP5 CD36 TREM2 NPC2 PLTP SOAT1"),
    "neighbor": (T_CELLS, 5, "PDCD1 CTLA4 LAG3 HAVCR2 TIGIT TOX ENTPD1 CXCL13 TNFRSF9 BATF GZMB PRF1 IFNG ITGAE ICOS"),
    "condition": (ENDOTHELIAL, 3, "SELE SELP VCAM1 ICAM1 CX3CL1 CXCL8 NFKBIA NFKB1 RELB TNFAIP3 BIRC3 TRAF1 IRF1 SOD2"),
}

_SHARED = (
    "ACTB GAPDH B2M EEF1A1 TPT1 UBC FTL FTH1 PPIA RPLP0 RPL13 RPS18 RPS27 HLA-A HLA-B HLA-C CD44 CD47 ITGB1 ITGA1 "
    "ITGA5 ITGAV TGFBR1 TGFBR2 IFNGR1 IFNGR2 IL6R IL6ST NOTCH1 FGFR1 AXL NCL LRP1 APP"
)


def named_genes() -> pd.DataFrame:
    """List the genes that have a name, with the columns of the tissue's ``var``."""
    rows: list[tuple] = [(gene, name, None, None, 0.0) for name, genes in _MARKERS.items() for gene in genes.split()]
    for state, (name, fold, genes) in _STATES.items():
        rows += [(gene, None, state, name, np.log2(fold)) for gene in genes.split()]
    rows += [(gene, None, None, None, 0.0) for gene in _SHARED.split()]
    columns = ["gene", "marker_of", "state", "state_in", "log2_fold_change"]
    return pd.DataFrame(rows, columns=columns).set_index("gene").rename_axis(None)


def draw_genes(n_genes: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the table of genes and the types' profiles (types x genes) before any state acts on them."""
    named = named_genes()
    var = named.reindex([*named.index, *(f"GENE{i + 1}" for i in range(len(named), n_genes))])
    var = var.fillna({"log2_fold_change": 0.0}).astype(dict.fromkeys(["marker_of", "state", "state_in"], "category"))
    planted, marker = var["state"].notna().to_numpy(), var["marker_of"].notna().to_numpy()
    level = rng.lognormal(0, np.where(planted, 0.4, np.where(marker, 0.6, 1.0)))
    profiles = level * rng.lognormal(0, np.where(planted, 0.3, 0.5), (len(CELL_TYPES), n_genes))
    # A planted gene lies below its middle level where its state is low, and above it where the state is high.
    start = 2 ** (-var["log2_fold_change"].to_numpy() / 2)
    for profile, name in zip(profiles, CELL_TYPES, strict=True):
        profile[marker] *= np.where(var["marker_of"] == name, 8, 0.08)[marker]
        profile[planted] *= np.where(var["state_in"] == name, 2 * start, 0.4)[planted]
    return var, unit(profiles)
