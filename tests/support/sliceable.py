"""A dataset in memory, which tells what was asked of it."""

import threading
from collections import Counter

import numpy as np


class Sliceable:
    """`visits` counts the calls that touched each chunk. Reading fails from the row `broken_from` on."""

    def __init__(self, values, chunks=None):
        self.values, self.shape, self.dtype, self.chunks = np.array(values), values.shape, values.dtype, chunks
        self.visits, self.threads, self.largest = Counter(), set(), 0
        self.broken_from = None

    def _note(self, index):
        if self.broken_from is not None and index[0].stop > self.broken_from:
            raise ConnectionError("the line is down")
        self.threads.add(threading.current_thread())
        self.largest = max(self.largest, self.values[index].nbytes)
        if self.chunks:
            for place in np.ndindex(
                *(-(-extent // size) for extent, size in zip(self.shape, self.chunks, strict=True))
            ):
                spans = zip(index, place, self.chunks, strict=True)
                if all(part.start < (k + 1) * size and k * size < part.stop for part, k, size in spans):
                    self.visits[place] += 1

    def __getitem__(self, index):
        self._note(index)
        return self.values[index]

    def __setitem__(self, index, values):
        self._note(index)
        self.values[index] = values
