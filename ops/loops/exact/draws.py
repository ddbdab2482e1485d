"""clarray's random numbers. Each is the function of a key and a position that it is outside a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from clarray.ops.functions import random
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.loops.exact.aliasing import Aliasing
from clarray.ops.loops.frontend.library.table import dtype_of, shape_of
from clarray.ops.loops.frontend.values import Lazy, Value
from clarray.ops.loops.operands import UINT64, ZERO, Affine, Operand, Var, constant
from clarray.ops.loops.tree import Assign, Extents

_SAME_AS = {"random_sample": "random", "randint": "integers"}
_WITH_LENGTHS = {"rand": "random", "randn": "standard_normal"}
_METHODS = ("random", "uniform", "standard_normal", "normal", "standard_exponential", "exponential", "integers")


@dataclass(frozen=True, eq=False)
class Stream:
    key: Operand
    start: Affine
    drawn: Var  # a cell: how many positions have been taken since the start


class Draws(Aliasing):
    @cached_property
    def streams(self) -> list[Stream]:
        return []

    def draw(self, stream: Stream, name: str, /, *args: Value, **keywords: Value) -> Value:
        """A method of a generator."""
        if name in _WITH_LENGTHS:
            name, args = _WITH_LENGTHS[name], (args or None,)
        if (name := _SAME_AS.get(name, name)) not in _METHODS or not self.is_exact:
            self.decline(f"drawing by `{name}`")
        return getattr(self, f"_draw_{name}")(stream, *args, **keywords)

    def _taken(self, stream: Stream, size: Value, dtype: DType, at: Callable[[Affine], Operand]) -> Value:
        shape = () if size is None else shape_of(self, size)
        before = cast(Affine, self.read(stream.drawn))
        self.emit(Assign(stream.drawn, self.fitted(before + self.checked_size(shape))))

        def element(index: Extents) -> Operand:
            return at(self.fitted(sum(map(self.times, index, self.c_strides(shape)), stream.start + before)))

        return Lazy(shape, dtype, element, len(shape) - 1) if shape else element(())

    def _real(self, value: Value) -> Operand:
        if self.number(value).dtype.kind == "c":
            raise TypeError("a distribution takes no complex number")
        return self.number(self.converted(value, dtype_of(None)))

    def _scaled(self, draws: Value, scale: Operand, shift: Value = None) -> Value:
        self.insist(
            self.exactly("greater_equal", scale, constant(0, scale.dtype)), "a distribution's scale is negative"
        )
        scaled = self.elementwise("multiply", scale, draws)
        return scaled if shift is None else self.elementwise("add", self._real(shift), scaled)

    def _draw_random(self, stream: Stream, size: Value = None, dtype: Value = None) -> Value:
        kind = self._drawn_type(dtype)
        return self._taken(stream, size, kind, lambda at: self.compute(random.uniform(kind), at, stream.key))

    def _draw_uniform(self, stream: Stream, low: Value = ZERO, high: Value = None, size: Value = None) -> Value:
        width = self.exactly("subtract", self._real(self.literal(1) if high is None else high), self._real(low))
        self.insist_finite(width)
        return self._scaled(self._draw_random(stream, size), width, low)

    def _drawn_type(self, dtype: Value) -> DType:
        if (kind := dtype_of(dtype)).name not in ("float32", "float64"):
            raise TypeError(f"{kind} cannot be drawn")
        return kind

    def _waiting_time(self, stream: Stream, kind: DType, at: Affine) -> Operand:
        fraction = self.compute(random.open_uniform(kind, "first"), at, stream.key)
        return self.exactly("negative", self.exactly("log", fraction))

    def _draw_standard_normal(self, stream: Stream, size: Value = None, dtype: Value = None) -> Value:
        kind = self._drawn_type(dtype)
        two = constant(2, kind)

        def normal(at: Affine) -> Operand:
            radius = self.exactly("sqrt", self.exactly("multiply", two, self._waiting_time(stream, kind, at)))
            turns = self.compute(random.open_uniform(kind, "second"), at, stream.key)
            cosine = self.compute(random.cospi(kind), self.exactly("multiply", two, turns))
            return self.exactly("multiply", radius, cosine)

        return self._taken(stream, size, kind, normal)

    def _draw_normal(self, stream: Stream, loc: Value = ZERO, scale: Value = None, size: Value = None) -> Value:
        spread = self._real(self.literal(1) if scale is None else scale)
        return self._scaled(self._draw_standard_normal(stream, size), spread, loc)

    def _draw_standard_exponential(self, stream: Stream, size: Value = None, dtype: Value = None) -> Value:
        kind = self._drawn_type(dtype)
        return self._taken(stream, size, kind, lambda at: self._waiting_time(stream, kind, at))

    def _draw_exponential(self, stream: Stream, scale: Value = None, size: Value = None) -> Value:
        mean = self._real(self.literal(1) if scale is None else scale)
        return self._scaled(self._draw_standard_exponential(stream, size), mean)

    def _draw_integers(self, stream: Stream, low: Value, high: Value = None, size: Value = None) -> Value:
        first, last = (self.integer(self.as_pythons(each)) for each in ((ZERO, low) if high is None else (low, high)))
        self.insist(self.compare("less", first, last), "there is no integer to draw")
        largest = self.cast(self.fitted(last - first - 1), UINT64)

        def integer(at: Affine) -> Operand:
            return self.fitted(first + self.integer(self.compute(random.INTEGER, at, stream.key, largest)))

        return self._taken(stream, size, INT64, integer)
