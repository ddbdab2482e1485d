"""The buffer through which the host and a kernel talk: `Signals`, and then `State`, as loops_common.cl begins them."""

import struct
from collections.abc import Hashable, Sequence
from typing import Any

from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.kernels.loops.outline import Outline
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.loops.operands import Var

GOING, NARROW, WIDE, STOPPED = range(4)

# stop, error; two details; status, request, has_paused
REPORT = struct.Struct("=ii24xqq16xi8xi8xi")
STATUS_AT, PAUSED_AT, FUEL_AT, TOLD_AT = 64, 88, 96, 112
_SLOT = 16  # bytes for each value that a request tells
_CODES = {"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "long": "q", "ulong": "Q"}


def _code(dtype: DType) -> str:
    name = types.value_type(dtypes.real_part(dtype))
    return _CODES.get(name, name[0]) * (1 + (dtype.kind == "c"))


class Layout:
    """A *setting* is a number that the host works out from the sizes of a call."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self.names: dict[Var, str] = {}
        self.buffer_names = {buffer: f"b{k}" for k, buffer in enumerate(outline.buffers)}
        keys: list[Hashable] = ["groups", "fuel"]
        keys += [(kind, step) for step in outline.steps.values() for kind in ("least", "work", "saved")]
        keys += [("charge", loop) for loop in outline.fuelled]
        keys += [("at", buffer) for buffer in outline.in_arena]
        keys += [("shift", buffer) for buffer in outline.windowed]
        keys += [("room", buffer) for buffer in (*outline.growing, *outline.private)]
        self.settings = {key: key if isinstance(key, str) else f"{key[0]}{k}" for k, key in enumerate(keys)}  # type: ignore[index]
        self.told = max([len(each.values) for each in outline.requests] + [1])
        self.settings_at = TOLD_AT + _SLOT * self.told
        self.parameters_at = self.settings_at + 8 * len(keys)
        self.parameters = struct.Struct("@" + "".join(_code(each.dtype) for each in outline.parameters))
        self.size = self.parameters_at + self.parameters.size + 16 * (len(outline.shared) + 2)
        self._readers = [
            struct.Struct(
                "="
                + "".join(f"{(code := _code(each.dtype))}{_SLOT - struct.calcsize(code)}x" for each in request.values)
            )
            for request in outline.requests
        ]

    def name(self, var: Var) -> str:
        """Names are numbered, so that nothing a user wrote becomes source."""
        return self.names.setdefault(var, f"v{len(self.names)}")

    def fields(self, variables: Sequence[Var]) -> str:
        return "".join(f"  {types.value_type(var.dtype)} {self.name(var)};\n" for var in variables)

    def declaration(self) -> str:
        settings = "".join(f"  long {name};\n" for name in self.settings.values())
        fields = self.fields([*self._outline.parameters, *self._outline.shared])
        return f"typedef struct {{\n  STATE_HEADER\n  long told[{self.told}][2];\n{settings}{fields}}} State;\n"

    def place_of(self, key: Hashable) -> int:
        return self.settings_at + 8 * list(self.settings).index(key)

    def start(self, settings: dict[Hashable, int]) -> bytes:
        """All that comes before the parameters."""
        head = bytearray(self.settings_at)
        struct.pack_into("=q", head, FUEL_AT, settings["fuel"])
        return bytes(head) + struct.pack(f"={len(self.settings)}q", *(settings.get(key, 0) for key in self.settings))

    def values_told(self, request: int, state: Any) -> tuple[Any, ...]:
        """A complex number takes two."""
        return self._readers[request].unpack_from(state, TOLD_AT)
