from . import datasets as datasets
from . import evaluate as evaluate
from . import get as get
from . import io as io
from . import pl as pl
from . import pp as pp
from . import tl as tl

__version__: str
