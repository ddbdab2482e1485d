"""The tuner's worker process: it checks and times one candidate, and may die of it."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyopencl as cl

from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.driver.traits import Traits, all_devices
from clarray.backends.opencl.kernels.gemm import gemm, gemm_choice
from clarray.backends.opencl.launch.device import Device
from clarray.backends.opencl.launch.spaces import ceil_div
from clarray.backends.opencl.memory.strided import Strided
from clarray.backends.support import child, options
from clarray.backends.support.errors import DeviceError
from clarray.ops.ir.dtypes import DType, HostArray, Shape

# Matrices, rows, columns and summed extent: below, at and past the edges of vectors, tiles and slices.
_EDGES = [(1, 2, 2, 1), (1, 3, 5, 7), (3, 33, 17, 31), (1, 127, 129, 65), (1, 132, 260, 36), (1, 257, 131, 1031)]
_MARGIN = 16
_TIMING_SECONDS = 0.3
_LONGEST_ROUND = 1.5  # seconds, for all contenders on all shapes

Multiply = Callable[[Strided, Strided, Strided], None]


class WrongResult(Exception):
    pass


class Product:
    """Random factors on the device, and room for their product with a margin of NaNs around it."""

    def __init__(self, device: Device, dtype: DType, shape: Shape, transposed: bool = False) -> None:
        self._device, self._shape = device, shape
        count, m, n, k = shape
        rng = np.random.default_rng(0)
        self._a, a = self._factor(rng, dtype, (count, m, k), transposed)
        self._b, b = self._factor(rng, dtype, (count, k, n), transposed)
        self._room = device.upload(np.full((count, m + 1, n + _MARGIN), np.nan, dtype), dtype)
        self._operands = self._room.submatrix(0, m, 0, n), a, b

    def _factor(self, rng: Any, dtype: DType, shape: Shape, transposed: bool) -> tuple[HostArray, Strided]:
        count, rows, columns = (shape[0], shape[2], shape[1]) if transposed else shape
        values = (rng.random((count, rows, columns * (1 + (dtype.kind == "c"))), np.finfo(dtype).dtype) - 0.5).view(
            dtype
        )
        on_device = self._device.upload(values, dtype)
        return (values.mT, on_device.transposed()) if transposed else (values, on_device)

    def seconds(self, multiply: Multiply) -> float:
        start = time.perf_counter()
        multiply(*self._operands)
        self._device.queue.finish()
        return time.perf_counter() - start

    def check(self, multiply: Multiply) -> None:
        _, m, n, k = self._shape
        multiply(*self._operands)
        room = np.empty(self._room.shape, self._room.dtype)
        self._device.memory.transfers.download(self._room.block, room)
        rows = slice(None, None, 1 if m < 512 else m // 64 - 1)
        wide = np.result_type(room, float)
        a, b = self._a[:, rows].astype(wide), self._b.astype(wide, copy=False)
        result = room[:, :m, :n]
        is_close = abs(result[:, rows] - a @ b) <= 32 * np.finfo(room.dtype).eps * (abs(a) @ abs(b))
        margin_is_whole = np.isnan(room[:, m:]).all() and np.isnan(room[:, :, n:]).all()
        if not (is_close.all() and np.isfinite(result).all() and margin_is_whole):
            raise WrongResult(f"for {m} x {k} times {k} x {n}")


def _least_seconds(products: list[Product], contenders: list[Multiply]) -> list[float]:
    """The contenders take turns, so that changes in load and clock speed touch them all."""
    end, rounds = time.perf_counter() + _TIMING_SECONDS, list[list[list[float]]]()
    while len(rounds) < 3 or time.perf_counter() < end:
        rounds.append([[product.seconds(each) for product in products] for each in contenders])
    return [float(total) for total in np.min(rounds, axis=0).sum(axis=1)]


def _affordable(device: Device, dtype: DType, shapes: list[Shape], contenders: list[Multiply]) -> list[Shape]:
    """The shapes, or the same with shorter sides for a driver that would be too slow for them."""
    for divisor in (8, 4, 2):
        smaller: list[Shape] = [(count, *(ceil_div(side, divisor) for side in sides)) for count, *sides in shapes]
        products = [Product(device, dtype, shape) for shape in smaller]
        # The first time of the two may hold a compile.
        seconds = sum(min(product.seconds(each), product.seconds(each)) for each in contenders for product in products)
        if 2**3 * seconds > _LONGEST_ROUND:
            return smaller
    return shapes


def _check(device: Device, dtype: DType, shapes: list[Shape], candidate: Multiply) -> None:
    for shape in _EDGES:
        for transposed in (False, True):
            Product(device, dtype, shape, transposed).check(candidate)
    for timed in shapes:  # anew, since the timed products may hold the default's results
        Product(device, dtype, timed).check(candidate)


def _measure(job: dict[str, Any]) -> dict[str, Any]:
    capability = job["traits"]["compute_capability"]  # JSON has no tuples
    traits = Traits(**job["traits"] | {"compute_capability": capability and tuple(capability)})
    device, dtype = OpenCLBackend(all_devices()[job["device"]], traits).device, np.dtype(job["dtype"])
    device.memory.follow_options()
    family = next(each for each in gemm_choice.FAMILIES if each.name == job["family"])
    default = family.candidates(traits, dtype, job["size"])[0]
    candidate = partial(gemm.multiply_with, device, family, type(default)(**job["parameters"]))
    contenders: list[Multiply] = [candidate]
    if job["beside_default"]:
        contenders.append(partial(gemm.multiply_with, device, family, default))
    asked = [tuple(shape) for shape in job["shapes"]]
    shapes = _affordable(device, dtype, asked, contenders)
    products = [Product(device, dtype, shape) for shape in shapes]
    seconds = _least_seconds(products, contenders)
    if seconds[0] < seconds[-1]:  # among many candidates some win by luck, so time it again and keep the lesser win
        seconds = max(seconds, _least_seconds(products, contenders), key=lambda pair: pair[0] / pair[-1])
    del products
    if seconds[0] <= seconds[-1]:  # a loser is never used, so it is spared the kernels for transposed factors
        _check(device, dtype, shapes, candidate)
    scale = sum(map(prod, asked)) / sum(map(prod, shapes))
    return {"status": "ok", "seconds": scale * seconds[0], "default_seconds": scale * seconds[-1]}


def work(job: child.Message) -> Iterator[child.Message]:
    options.Change({name: options.parse(name, value) for name, value in job["options"].items()})
    try:
        outcome = _measure(job)
    except WrongResult as error:
        outcome = {"status": "wrong result", "detail": str(error)}
    except DeviceError as error:
        outcome = {"status": "compile error", "detail": str(error).partition("\n")[0]}
    except (cl.Error, MemoryError) as error:
        outcome = {"status": "refused", "detail": str(error).partition("\n")[0]}
    yield outcome
