"""How a generated kernel gets its operands: a pointer each, and two structs by value.

`Geometry` holds extents and strides and is packed once for each shape. `Values` holds offsets and
scalars and is packed at each launch. Neither is part of the source, so one program serves all sizes.
"""

import struct
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.ops.ir import symbols
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.schedule.formula import LOADS, Formula

ANY_STRIDE = 2

Strides = tuple[int, ...]


class Signature(NamedTuple):
    """All that a generated kernel's source depends on."""

    formula: Formula
    rank: int
    lane: int  # the axis along which neighbouring lanes or work-items run
    lane_strides: tuple[int, ...]  # 0, 1 or ANY_STRIDE for each load, then for each result
    has_product: bool = False  # the first load is handed over in a variable, and has no operand
    kept_axes: int = 0  # of a formula with reductions: so many axes count its rows, and the rest run along them
    held: int = 0  # for so many elements, a work-item keeps terms from one sweep to the next


def lane_strides(strides: Sequence[Strides], lane: int) -> tuple[int, ...]:
    return tuple(int(each[lane]) if each[lane] in (0, 1) else ANY_STRIDE for each in strides)


class Operand(NamedTuple):
    name: str
    dtype: DType
    is_position: bool
    is_result: bool

    @property
    def index_type(self) -> str:
        return "long" if self.is_position else "int"


def _scalar_field(dtype: DType) -> tuple[str, str]:
    """The C type and the `struct` code of one component."""
    if dtype.kind in "fc":
        name = types.value_type(dtype).rstrip("2")
        return name, name[0]
    if dtype.kind == "u" and dtype.itemsize >= 4:
        return ("ulong", "Q") if dtype.itemsize == 8 else ("uint", "I")
    return ("long", "q") if dtype.itemsize == 8 else ("int", "i")


@lru_cache(maxsize=1024)
def _packer(codes: str) -> struct.Struct:
    # C pads a struct to its widest member.
    return struct.Struct("@" + codes + "0q" * any(code in codes for code in "qQd"))


def division_magic(divisor: int) -> tuple[int, int]:
    """(m, s) with n // divisor == ((n * m >> 32) + n) >> s for all n below 2**31."""
    shift = (divisor - 1).bit_length()
    return ((1 << 32) * ((1 << shift) - divisor)) // divisor + 1, shift


def pack_sizes(*sizes: int) -> bytes:
    """A struct of ints."""
    return symbols.apply(_packer("i" * len(sizes)).pack, *sizes)


def with_tables(geometry: bytes, *indexed: int) -> bytes:
    """A `Geometry` begins with the extents and strides of its tables' indexed axes. As pairs they need no padding."""
    return _packer("i" * len(indexed)).pack(*indexed) + geometry


def extent_fields(shape: Shape) -> tuple[int, ...]:
    """The fields of a `Geometry` without strides, as `unravelling` declares it."""
    magics, shifts = zip(*map(division_magic, shape), strict=True)
    return *shape, *magics, *shifts


def pack_extents(shape: Shape) -> bytes:
    return symbols.apply(_packer("{0}i{0}I{0}i".format(len(shape))).pack, *extent_fields(shape))


def has_plain_scalars(body: Formula) -> bool:
    """Whether they can be packed as they are, and need no `components`."""
    return all(term.dtype.kind not in "bc" for term in body.terms if term.op == "scalar")


def components(scalars: Sequence[Any]) -> list[Any]:
    """As Python's numbers, with two for each complex one."""
    plain = [scalar.item() for scalar in scalars]
    return [part for x in plain for part in ((x.real, x.imag) if isinstance(x, complex) else (x,))]


def count_components(body: Formula) -> int:
    return sum(1 + (term.dtype.kind == "c") for term in body.terms if term.op == "scalar")


def unravelling() -> str:
    """`unravel`, for a handwritten kernel that has defined RANK."""
    return "typedef struct { int shape[RANK]; uint magic[RANK]; int shift[RANK]; } Geometry;\n" + kernels.text(
        "unravel"
    )


class Arguments:
    """Declares and packs the arguments of one signature."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        terms = signature.formula.terms
        loads = [term for term in terms[signature.has_product :] if term.op in LOADS]
        self.operands = [Operand(f"in{k}", t.dtype, t.op == "position", False) for k, t in enumerate(loads)]
        self.operands += [
            Operand(f"out{k}", terms[result].dtype, False, True) for k, result in enumerate(signature.formula.results)
        ]
        self._indexed = {f"in{k}_indexed": 2 * len(t.arguments) for k, t in enumerate(loads) if t.arguments}
        self._scalars = [term.dtype for term in terms if term.op == "scalar"]
        self.has_scalars = bool(self._scalars)
        self._is_plain = has_plain_scalars(signature.formula)

    def declarations(self) -> str:
        geometry = [f"int {name}[{length}];" for name, length in self._indexed.items()]  # see `with_tables`
        geometry += ["int shape[RANK];", "uint magic[RANK];", "int shift[RANK];"]
        geometry += [f"{each.index_type} {each.name}[RANK];" for each in self.operands]
        values = [f"{each.index_type} {each.name};" for each in self.operands]
        values += [
            f"{_scalar_field(dtype)[0]} scalar{k}{'[2]' * (dtype.kind == 'c')};"
            for k, dtype in enumerate(self._scalars)
        ]
        pointers = [each for each in self.operands if not each.is_position]
        parameters = [
            f"global {'const ' * (not each.is_result)}{types.storage_type(each.dtype)} *{each.name}"
            for each in pointers
        ]
        return (
            types.defines(RANK=self.signature.rank, LANE=self.signature.lane)
            + f"typedef struct {{ {' '.join(geometry)} }} Geometry;\n"
            + f"typedef struct {{ {' '.join(values)} }} Values;\n"
            + types.defines(
                PARAMETERS=", ".join([*parameters, "const Geometry g", "const Values v"]),
                ARGUMENTS=", ".join([*(each.name for each in pointers), "g", "v"]),
            )
        )

    def pack_geometry(self, shape: Shape, strides: Sequence[Strides]) -> bytes:
        rank = len(shape)
        codes = f"{rank}i{rank}I{rank}i" + "".join(f"{rank}{'iq'[each.is_position]}" for each in self.operands)
        return symbols.apply(_packer(codes).pack, *extent_fields(shape), *chain.from_iterable(strides))

    @cached_property
    def values(self) -> struct.Struct:
        offsets = "".join("iq"[each.is_position] for each in self.operands)
        return _packer(offsets + "".join(_scalar_field(d)[1] * (1 + (d.kind == "c")) for d in self._scalars))

    def pack_values(self, offsets: Sequence[int], scalars: Sequence[Any]) -> bytes:
        """A kernel that has no scalars ignores them."""
        if not self.has_scalars:
            return self.values.pack(*offsets)
        return self.values.pack(*offsets, *(scalars if self._is_plain else components(scalars)))
