"""The libraries that `clarray bench` times."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import clarray
from clarray._cli.bench_cases import PORTABLE, Case
from clarray.backends.runtime import selection

Work = Callable[[], Any]


class Peer(NamedTuple):
    name: str
    prepare: Callable[[Case], Work | None]  # moves the inputs; the work waits for its result
    to_host: Callable[[Any], Any]


def _array_library(name: str, xp: Any, finish: Callable[[Any], Any], to_host: Callable[[Any], Any]) -> Peer:
    def prepare(case: Case) -> Work:
        inputs = [xp.asarray(each) for each in case.inputs]

        def work() -> Any:
            result = case.work(xp, *inputs)
            finish(result)
            return result

        return work

    return Peer(name, prepare, to_host)


def _finish(result: Any) -> None:
    clarray.evaluate(*(result if isinstance(result, tuple) else (result,)))
    clarray.synchronize()


def _cupy() -> Peer | None:
    try:
        import cupy

        cupy.zeros(1)
    except Exception:  # installed without a card or a driver, it fails in many ways
        return None
    return _array_library("CuPy", cupy, lambda _: cupy.cuda.Device().synchronize(), cupy.asnumpy)


def _clblast() -> Peer | None:
    from clarray.backends.opencl import clblast

    gemm = clblast.load(selection.current_backend())
    if gemm is None:
        return None
    square = ("matmul", "matmul-1024", "matmul-4097", PORTABLE)
    return Peer("CLBlast", lambda case: gemm(*case.inputs) if case.name in square else None, lambda fetch: fetch())


CLARRAY = _array_library("clarray", clarray, _finish, clarray.asnumpy)
PEERS: dict[str, Callable[[], Peer | None]] = {
    "numpy": lambda: _array_library("NumPy", np, lambda _: None, np.asarray),
    "cupy": _cupy,
    "clblast": _clblast,
}


def installed(names: Sequence[str] | None) -> list[Peer]:
    """The named peers, or by default all that work here."""
    found = {name: PEERS[name]() for name in names or PEERS}
    if names and (missing := [name for name, peer in found.items() if peer is None]):
        raise ValueError(f"not installed or not working here: {', '.join(missing)}")
    return [peer for peer in found.values() if peer is not None]
