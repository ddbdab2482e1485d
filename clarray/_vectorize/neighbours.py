"""The loops of a function under `stencil`."""

from cmath import isfinite
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from clarray._vectorize.running import each_position, on_trial, under_numbas_rules
from clarray._vectorize.stencils import check_names
from clarray.ops.ir.dtypes import INT64, DType
from clarray.ops.loops.frontend.expressions import Shifted
from clarray.ops.loops.frontend.frames import Closure
from clarray.ops.loops.frontend.values import NUMBERS, Value, View, describe
from clarray.ops.loops.operands import MODERATE, ZERO, Affine, Interval, Var, affine, known
from clarray.ops.loops.parameters import parameters_of
from clarray.ops.loops.translate import Translator
from clarray.ops.loops.tree import Extents, allocated_in, written_in

_FARTHEST = 1 << 16  # of the offsets from which a neighborhood is worked out


@dataclass(frozen=True, eq=False)
class Sweep:
    function: Any  # written in Python, or nested in the compiled function
    neighborhood: Value
    cval: Value
    standard_indexing: Sequence[str]

    def _names(self) -> list[str]:
        if isinstance(self.function, Closure):
            return [each.arg for each in self.function.definition.args.args]
        return list(parameters_of(self.function).parameters)

    def _inlined(self, t: Translator, /, *args: Value, out: Value = None, neighborhood: Value = None) -> View:
        check_names(names := self._names(), self.standard_indexing)
        with under_numbas_rules(t, args) as given:
            if not given or not isinstance(given[0], View) or not given[0].shape:
                raise TypeError("the first argument of a stencil must be an array")
            standard = [k for k, name in enumerate(names) if name in self.standard_indexing]
            relative = [k for k, each in enumerate(given) if isinstance(each, View) and k not in standard]
            return _Writer(t, self, given, relative).write(out, neighborhood or self.neighborhood)


class _Writer:
    def __init__(self, t: Translator, sweep: Sweep, args: list[Value], relative: list[int]) -> None:
        self._t, self._sweep, self._args, self._relative = t, sweep, args, relative
        self._shape: Extents = args[0].shape
        self._offsets: dict[int, list[list[Interval]]] = {}  # for each argument, of each subscript, on each axis

    def _shifted(self, position: int, centre: Extents, key: Value) -> Value:
        """As in Numba, the functions that a stencil calls see ordinary indices."""
        t, function = self._t, self._sweep.function
        if t.frame.function is not (function.frame.function if isinstance(function, Closure) else function):
            return key
        items = key if isinstance(key, tuple) else (key,)
        if len(items) != len(centre) or len(self._args[position].shape) != len(centre):
            raise ValueError(f"a stencil over {len(centre)} axes needs an array and an offset with as many")
        shifted: list[Value] = []
        reach: list[Interval] = []
        for item, middle in zip(items, centre, strict=True):
            if isinstance(item, slice):
                if item.start is None or item.stop is None:
                    raise ValueError("a slice of offsets needs a start and a stop")
                if item.step is not None and t.integer(item.step).interval[0] < 0:
                    raise ValueError("a slice of offsets must go forwards: reverse it afterwards, as in a[-1:2][::-1]")
                start, stop = t.integer(item.start), t.integer(item.stop)
                shifted.append(slice(t.fitted(middle + start), t.fitted(middle + stop), item.step))
                reach.append((start.interval[0], stop.interval[1] - 1))
            else:
                shifted.append(t.fitted(middle + t.integer(item)))
                reach.append(t.integer(item).interval)
        self._offsets.setdefault(position, []).append(reach)
        return tuple(shifted)

    def _at(self, centre: Extents) -> Value:
        t, args = self._t, list(self._args)
        for k in self._relative:
            view = args[k]
            args[k] = Shifted(view.base, view.start, view.axes, view.shape, partial(self._shifted, k, centre))
        raised, t.raises_on_zero = t.raises_on_zero, False  # as in any parallel loop
        try:
            result = t.call(self._sweep.function, *args)
        finally:
            t.raises_on_zero = raised
        if not isinstance(result, NUMBERS):
            raise TypeError(f"a stencil must return a number, not {describe(result)}")
        return result

    def _tried(self) -> DType:
        """Note the offsets, and give the result's type."""
        centre = [Var(INT64) for _ in self._shape]
        for var in centre:
            var.low, var.high = 0, MODERATE
        with on_trial(self._t) as statements:
            dtype = self._t.number(self._at(tuple(map(affine, centre)))).dtype
        if written_in(statements) - allocated_in(statements):
            raise ValueError("a stencil cannot assign to the arrays that it is given")
        return dtype

    def _borders(self, neighborhood: Value) -> list[tuple[Affine, Affine]]:
        """How wide the border is at the start and at the end of each axis."""
        t = self._t
        if neighborhood is None:
            axes = zip(*(reach for each in self._offsets.values() for reach in each), strict=True)
            ends = [(min(low for low, _ in axis), max(high for _, high in axis)) for axis in axes]
            if not ends or any(max(-low, high) > _FARTHEST for low, high in ends):
                raise ValueError("the offsets of this stencil are not constant, so it needs `neighborhood=`")
            neighborhood = [map(affine, pair) for pair in ends]
        if len(neighborhood) != len(self._shape):
            raise ValueError(f"a neighborhood of {len(neighborhood)} axes is given for {describe(self._args[0])}")
        pairs = [tuple(map(t.integer, pair)) for pair in neighborhood]
        return [(self._width(t.fitted(-low)), self._width(high)) for low, high in pairs]

    def _width(self, reach: Affine) -> Affine:
        t = self._t
        if t.holds(reach, affine(MODERATE) - reach):
            return reach
        return t.extreme(t.extreme(reach, ZERO, is_larger=True), affine(MODERATE), is_larger=False)

    def _result(self, out: Value, dtype: DType) -> View:
        if out is None:
            return self._t.allocate(self._shape, dtype)
        if not isinstance(out, View) or len(out.shape) != len(self._shape):
            raise TypeError(f"out must be an array of {len(self._shape)} dimensions, not {describe(out)}")
        for extent, wanted in zip(out.shape, self._shape, strict=True):
            self._t.require_equal(extent, wanted, "out has an axis of length {} where the first array has {}")
        return out

    def write(self, out: Value, neighborhood: Value) -> View:
        t, shape, dtype = self._t, self._shape, self._tried()
        borders, result = self._borders(neighborhood), self._result(out, dtype)
        for position in self._offsets:
            for extent, first in zip(self._args[position].shape, shape, strict=True):
                message = "an array of a stencil has an axis of length {}, which is shorter than the first array's {}"
                t.require(extent - first, ValueError, message, extent, first)
        cval = ZERO if self._sweep.cval is None and out is None else self._sweep.cval
        if isinstance(cval, NUMBERS) and result.dtype.kind in "iu" and not isfinite(known(t.number(cval)) or 0):
            raise ValueError(f"cval is not finite, but the stencil gives {result.dtype}: give it an array of floats")
        is_apart = not any(isinstance(x, View) and x.base.memory.may_be(result.base.memory) for x in self._args)

        def compute(index: Extents) -> None:
            t.put(result, index, self._at(index))

        if cval is not None and is_apart and not t.has_vector_lanes:
            self._in_one_nest(result, borders, cval, compute)
            return result
        inner = tuple(t.distance(low, extent - high) for extent, (low, high) in zip(shape, borders, strict=True))
        with each_position(t, inner, is_apart) as index:
            compute(tuple(k + low for k, (low, _) in zip(index, borders, strict=True)))
        for axis, (low, high) in enumerate(borders if cval is not None else ()):
            for part in (slice(None, low), slice(t.distance(high, shape[axis]), None)):
                t.assign_subscript(result, (*[slice(None)] * axis, part), cval)
        return result

    def _in_one_nest(
        self, result: View, borders: list[tuple[Affine, Affine]], cval: Value, compute: Callable[[Extents], None]
    ) -> None:
        """On a GPU a test for each element costs less than launches for the border."""
        t = self._t
        with each_position(t, self._shape) as index:
            tests = [
                t.both(t.compare("less_equal", low, k), t.compare("less", k, extent - high))
                for k, extent, (low, high) in zip(index, self._shape, borders, strict=True)
            ]
            t.either_of(reduce(t.both, tests), partial(compute, index), partial(t.put, result, index, cval))
