"""Elementwise operations that come from a user's function."""

from dataclasses import dataclass

from clarray.ops.dtypes import DType
from clarray.ops.elementwise import Map


@dataclass(frozen=True, eq=False)
class Compiled(Map):
    uses: tuple[Map, ...] = ()  # operations whose helpers its definitions call
    inner_types: tuple[DType, ...] = ()
    definitions: tuple[str, ...] = ()  # C functions, callees first
