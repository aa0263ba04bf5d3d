"""Messages and progress bars that follow ``scanpy.settings.verbosity``."""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_WARNING, _INFO = 1, 2


def _verbosity() -> int:
    # Importing scanpy takes longer than most fits, and nobody has changed a setting of a module they never imported.
    scanpy = sys.modules.get("scanpy")
    return int(scanpy.settings.verbosity) if scanpy else _WARNING


def info(message: str) -> None:
    """Say what a tool did, from verbosity 2."""
    if _verbosity() >= _INFO:
        sys.modules["scanpy"].logging.info(message)


def warn(message: str) -> None:
    """Warn from the user's own line, unless verbosity is 0."""
    if _verbosity() < _WARNING:
        return
    package, frame, level = str(Path(__file__).parent), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def progress(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar once the steps have taken two seconds, unless verbosity is 0."""
    from tqdm import tqdm

    return tqdm(steps, desc=description, total=total, delay=2, leave=False, disable=_verbosity() < _WARNING)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return (", ".join(quoted[:most]) or "none") + more
