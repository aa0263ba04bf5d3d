"""Time and peak memory of a call, in a process of its own."""

import multiprocessing
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import psutil

GIB = 2**30


def isolated(function, *args):
    """Run a module-level function in a new process, so that nothing earlier counts toward its memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *args).result()


@contextmanager
def peak_memory():
    """Sample the resident memory of this process and its children every 20 ms. ``.gib`` holds the highest sum."""
    peak, done, process = SimpleNamespace(gib=0.0), threading.Event(), psutil.Process()

    def watch():
        family, turn = [], 0
        while True:
            family = family if turn % 25 else [process, *process.children(recursive=True)]
            try:
                peak.gib = max(peak.gib, sum(member.memory_info().rss for member in family) / GIB)
                turn += 1
            except psutil.NoSuchProcess:
                turn = 0
            if done.wait(0.02):
                return

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()


def gib(*matrices):
    """Add up the size of sparse matrices."""
    return sum(m.data.nbytes + m.indices.nbytes + m.indptr.nbytes for m in matrices) / GIB
