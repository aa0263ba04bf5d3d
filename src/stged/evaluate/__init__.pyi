from ._baseline import baseline as baseline
from ._bin_cells import bin_cells as bin_cells
from ._compare import benchmark as benchmark
from ._compare import compare as compare
from ._score import score as score
