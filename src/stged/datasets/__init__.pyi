from ._cellchatdb import cellchatdb as cellchatdb
from ._gene_ontology import gene_ontology as gene_ontology
from ._nichenet import nichenet as nichenet
from ._pdac import pdac as pdac
from ._simulated import simulated as simulated
