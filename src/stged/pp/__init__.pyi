from ._signatures import signatures as signatures
from ._spatial_graph import spatial_graph as spatial_graph
