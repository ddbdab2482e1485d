"""Noticing that a source waits for clarray, which waits for the source.

Sources are read in other threads while the runtime's lock is held. So one that calls clarray never gets an answer. Nor
does one that needs Zarr's event loop, if that is where the values were asked for.
"""

import threading
import time

from clarray.backends.datasets.formats import Dataset
from clarray.backends.support import frames
from clarray.ops.ir.dtypes import HostArray
from clarray.ops.ir.tiling import Box

READER = "clarray-read"  # the name of the threads that read

_SECONDS_IF_CERTAIN = 1.0
_SECONDS_IF_LIKELY = 30.0  # a source may only be slow, while another of the program's threads waits its turn
_ENTRANCES = ("clarray._core", "clarray.backends.runtime")


class Reads:
    """Those that are under way."""

    def __init__(self) -> None:
        self._started: dict[int, tuple[Dataset, float]] = {}  # by thread

    def run(self, dataset: Dataset, box: Box) -> HostArray:
        self._started[thread := threading.get_ident()] = dataset, time.monotonic()
        try:
            return dataset.read(box)
        finally:
            self._started.pop(thread, None)

    def check(self) -> None:
        """Raise if one of them cannot end."""
        for dataset, start in self._started.copy().values():
            if (seconds := time.monotonic() - start) > _SECONDS_IF_CERTAIN:
                _check(dataset, may_guess=dataset.runs_unknown_code and seconds > _SECONDS_IF_LIKELY)


def _check(dataset: Dataset, may_guess: bool) -> None:
    inside = _threads_inside_clarray()
    if "zarr_io" in inside and (dataset.needs_zarrs_loop or may_guess):
        raise RuntimeError(
            f"{dataset.name} cannot be read while Zarr waits for the result: "
            "write clarray.store(array, target) in place of target[...] = array"
        )
    if any(name.startswith(READER) for name in inside) or (may_guess and len(inside) > 1):
        raise RuntimeError(
            f"{dataset.name} cannot be read later, since slicing it calls clarray: "
            "use asarray, which copies it piece by piece, in place of from_array"
        )


def _threads_inside_clarray() -> list[str]:
    """The names of those that have called it, and have not yet returned."""
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    return [
        names.get(thread, "")
        for thread, innermost in frames.of_threads().items()
        if any(frame.module.startswith(_ENTRANCES) for frame in innermost.outwards())
    ]
