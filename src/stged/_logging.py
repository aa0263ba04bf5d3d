"""Messages and progress bars that follow ``scanpy.settings.verbosity``."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator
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
    ours, frame, level = (str(Path(__file__).parent), contextlib.__file__), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """Hold warnings back until the end, and drop their repeats. Also a decorator."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    finally:
        for warning in {str(warning.message): warning for warning in caught}.values():
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


def progress(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Show a bar once the steps have taken two seconds, unless verbosity is 0."""
    from tqdm import tqdm

    return tqdm(steps, desc=description, total=total, delay=2, leave=False, disable=_verbosity() < _WARNING)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return (", ".join(quoted[:most]) or "none") + more
