"""Threads that share copies within host memory, since one alone is far slower than a bus."""

import itertools
import operator
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue

from clarray.backends.support import hdf5_lock
from clarray.backends.support.file_arrays import Source, copy_into
from clarray.ops.ir import tiling
from clarray.ops.ir.dtypes import HostArray

THREADS = max(1, min(14, (os.cpu_count() or 1) * 7 // 8))
PIECE_BYTES = 8 << 20
_LEAST_PIECE_BYTES = 1 << 20
_FEWEST_PIECES = 4

# An executor holds the interpreter's lock for each job so long that its threads stand idle.
_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_starting = threading.Lock()


def _work() -> None:
    while True:
        _jobs.get()()


@cache
def _start_threads() -> int:
    """How many could be started. Python starts none while it shuts down."""
    for started in range(THREADS):
        try:
            threading.Thread(target=_work, name="clarray-copy", daemon=True).start()
        except RuntimeError:
            return started
    return THREADS


def copy_together(target: HostArray, source: Source) -> None:
    """Ctrl-C must be held back, or it would leave the others at work."""
    size = min(max(target.nbytes // _FEWEST_PIECES, _LEAST_PIECE_BYTES), PIECE_BYTES)
    boxes = list(tiling.blocks(target.shape, tiling.slab_shape(target.shape, size // target.itemsize)))
    finished, failures, is_running = itertools.count(1), [], threading.Lock()

    def copy(to: HostArray, piece: Source) -> None:
        try:
            copy_into(to, piece)
        except BaseException as error:
            failures.append(error)
        if next(finished) == len(boxes):
            is_running.release()

    with _starting:
        run = _jobs.put if _start_threads() and not hdf5_lock.is_held() else operator.call
    is_running.acquire()
    for index in map(tiling.slices, boxes):
        run(partial(copy, target[index], source[index]))
    is_running.acquire()
    if failures:
        raise failures[0]
