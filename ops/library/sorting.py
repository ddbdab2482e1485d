"""Sorting and searching, in NumPy's order: NaN comes last, and -0.0 equals 0.0."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from clarray.ops.ir.dtypes import FLOAT32, INT32, INT64, DType, HostArray
from clarray.ops.ir.primitives import CustomCall


def sortable_type(dtype: DType) -> DType:
    """The custom calls take types of four bytes or more. A narrower one widens without loss."""
    return dtype if dtype.itemsize >= 4 else FLOAT32 if dtype.kind == "f" else INT32


def position_type(length: int) -> DType:
    """The type in which the custom calls give positions from 0 to `length`."""
    return INT32 if length < 2**31 else INT64


@dataclass(frozen=True, slots=True)
class Sort(CustomCall):
    """A stable sort of real values along the last axis. It gives them, the positions they came from, or both."""

    name = "sort"
    gives: tuple[Literal["values", "order"], ...]
    descending: bool = False  # NaN is still last
    exact: range | None = None  # other places may hold their values in any order, which makes it a partition

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        (values,) = inputs
        keys = values if not self.descending else -values if values.dtype.kind == "f" else ~values
        order = np.argsort(keys, kind="stable").astype(position_type(values.shape[-1]))
        return tuple(order if each == "order" else np.take_along_axis(values, order, -1) for each in self.gives)


@dataclass(frozen=True, slots=True)
class Search(CustomCall):
    """A sorted table (n,) and values of its type give, for each value, how many entries come before it."""

    name = "searchsorted"
    side: Literal["left", "right"]  # "right" counts equal entries too

    def on_host(self, *inputs: HostArray) -> tuple[HostArray, ...]:
        table, values = inputs
        return (np.asarray(np.searchsorted(table, values, self.side), position_type(len(table))),)
