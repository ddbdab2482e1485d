"""`guvectorize`: a function of small arrays, applied to each of a stack of them."""

import functools
import re
import warnings
from collections.abc import Sequence
from itertools import product
from math import prod
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from clarray._core.array import Array
from clarray._core.support import tracebacks
from clarray._core.support.namespace import unguarded
from clarray._core.values.operands import WEAK
from clarray._loops import check_options, njit, pickled
from clarray._vectorize.promotion import with_default_types
from clarray.ops.ir import dtypes, graph, live
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.loops.errors import DeclinedError
from clarray.ops.loops.parameters import parameters_of

Core = tuple[str, ...]  # the names of the last axes of an operand, which the function sees

_CORE = r"\((?:\w+(?:,\w+)*,?)?\)"
_CORES = rf"{_CORE}(?:,{_CORE})*"
_MANY_CALLS = 100


class Loop(NamedTuple):
    """One signature."""

    types: tuple[DType, ...]
    are_numbers: tuple[bool, ...]  # any other operand without core axes is an array of one element


def _cores(layout: str) -> list[list[Core]]:
    """Those of the inputs, and those of the outputs."""
    text = "".join(layout.split()) if isinstance(layout, str) else ""
    if not re.fullmatch(rf"{_CORES}(?:->(?:{_CORES})?)?", text):
        raise ValueError(f"cannot read the layout {layout!r}: write it like '(m,n),(n)->(m)'")
    sides = text.partition("->")[::2]
    return [[tuple(re.findall(r"\w+", core)) for core in re.findall(_CORE, side)] for side in sides]


class GUFunc:
    """A function under `guvectorize`."""

    def __init__(self, function: FunctionType, given: Sequence[Any], layout: str, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self.signature, self._options = function, layout, options
        inputs, outputs = _cores(layout)
        self._cores, self.nin, self.nout, self.nargs = (
            inputs + outputs,
            len(inputs),
            len(outputs),
            len(inputs + outputs),
        )
        self._writable = {k % self.nin for k in options["writable_args"] if -self.nin <= k < self.nin}
        if len(self._writable) != len(set(options["writable_args"])):
            raise ValueError(f"writable_args must be positions of the {self.nin} inputs")
        try:
            parameters_of(function).bind(*self._cores)
        except TypeError:
            raise TypeError(f"{function.__name__} must take {self.nargs} arguments, as in {layout!r}") from None
        self._loops = list(map(self._parsed, given))
        self._kernels: dict[Loop, Any] = {}

    def _parsed(self, given: Any) -> Loop:
        from clarray._loops import signatures

        signature = signatures.parse(given)
        declared = [each for each in signature.arguments if each]
        if signature.result or len(declared) != self.nargs:
            raise TypeError(f"the signature {given!r} must take {self.nargs} numbers or arrays, and return void")
        for k, (each, core) in enumerate(zip(declared, self._cores, strict=True)):
            if each.ndim != max(len(core), 1) and (each.ndim or core or k >= self.nin):
                raise TypeError(f"argument {k} of the signature {given!r} does not match the layout {self.signature!r}")
        return Loop(tuple(each.dtype for each in declared), tuple(each.ndim is None for each in declared))

    def __repr__(self) -> str:
        return f"<guvectorized function {self.py_func.__qualname__}>"

    def __reduce__(self) -> Any:
        def text(dtype: DType, is_number: bool, core: Core) -> str:
            return f"{dtype}" + f"[{', '.join(':' * max(len(core), 1))}]" * (not is_number)

        given = [f"void({', '.join(map(text, *loop, self._cores))})" for loop in self._loops]
        return pickled(self, self.py_func, functools.partial(guvectorize, **self._options), given, self.signature)

    def _loop_for(self, kinds: Sequence[Any], casting: Any = "safe") -> Loop:
        """Each kind is a dtype, the class of a Python number, or None for an output that is not given."""
        if not self._loops:
            if any(kind is None for kind in kinds):
                raise TypeError(f"{self.py_func.__name__} has no signatures, so its outputs must be passed to it")
            are_numbers = [not core and k < self.nin for k, core in enumerate(self._cores)]
            return Loop(tuple(map(dtypes.checked, kinds)), tuple(are_numbers))

        def takes(position: int, kind: Any, dtype: DType) -> bool:
            if position >= self.nin:
                return kind is None or np.can_cast(dtype, kind, "same_kind")
            is_pythons = isinstance(kind, type)
            return np.result_type(kind(0), dtype) == dtype if is_pythons else np.can_cast(kind, dtype, casting)

        for tried, loop in product(([*with_default_types(kinds[: self.nin]), *kinds[self.nin :]], kinds), self._loops):
            if all(map(takes, range(self.nargs), tried, loop.types)):
                return loop._replace(types=tuple(map(dtypes.checked, loop.types)))
        given = ", ".join(str(np.dtype(kind)) for kind in kinds if kind is not None)
        raise TypeError(f"no signature of {self.py_func.__name__} takes ({given}) without loss")

    def _inlined(self, translator: Any, /, *args: Any, out: Any = None) -> Any:
        from clarray._vectorize import stacks

        return stacks.inlined(translator, self, self._operands(args, out))

    def _operands(self, args: tuple[Any, ...], out: Any) -> list[Any]:
        """With None for each output that is not given."""
        if not self.nin <= len(args) <= self.nargs:
            name, counts = self.py_func.__name__, f"{self.nin} inputs and up to {self.nout} outputs"
            raise TypeError(f"{name} takes {counts}, but was given {len(args)} arguments")
        if out is None:
            return [*args, *[None] * (self.nargs - len(args))]
        if len(args) > self.nin:
            raise TypeError("cannot specify 'out' as both a positional and keyword argument")
        if len(outputs := out if isinstance(out, tuple) else (out,)) != self.nout:
            raise ValueError("The 'out' tuple must have exactly one entry per output")
        return [*args, *outputs]

    def _core_axes(self, axes: Any, axis: Any, keepdims: bool) -> list[tuple[int, ...]]:
        """Where each operand has its core axes, or those that `keepdims` keeps."""
        counts, has_plain_outputs = list(map(len, self._cores)), not any(self._cores[self.nin :])
        if keepdims:
            if not has_plain_outputs or len(set(counts[: self.nin])) > 1:
                raise TypeError("keepdims needs inputs with equally many core axes, and outputs with none")
            counts = counts[:1] * self.nargs
        if axis is not None:
            if axes is not None:
                raise TypeError("cannot specify both 'axis' and 'axes'")
            if max(counts) != 1 or len({name for core in self._cores for name in core}) != 1:
                raise TypeError(f"axis needs a layout with a single shared core axis, not {self.signature!r}")
            return [(axis,) * count for count in counts]
        found = [tuple(range(-count, 0)) for count in counts]
        if axes is None:
            return found
        if len(axes) != self.nargs and not (len(axes) == self.nin and has_plain_outputs):
            raise ValueError("axes needs an entry for each input and output, unless no output has core axes")
        found[: len(axes)] = [each if isinstance(each, tuple) else (each,) for each in axes]
        if list(map(len, found)) != counts:
            raise ValueError(f"axes={axes} does not match the layout {self.signature!r}")
        return found

    def _shapes(self, operands: list[Any]) -> tuple[Shape, list[Shape]]:
        """The shape of the stack, and the core shape of each operand."""
        sizes = {name: int(name) for core in self._cores for name in core if name.isdigit()}
        stacks = {}
        for k, (operand, core) in enumerate(zip(operands, self._cores, strict=True)):
            if operand is None:
                continue
            split = operand.ndim - len(core)
            stacks[k] = operand.shape[:split]
            for name, extent in zip(core, operand.shape[split:], strict=True):
                if sizes.setdefault(name, extent) != extent:
                    raise ValueError(
                        f"{self.py_func.__name__}: operand {k} has a mismatch in its core dimension {name}, with "
                        f"layout {self.signature} (size {extent} is different from {sizes[name]})"
                    )
        stack = graph.broadcast_shapes(*stacks.values())
        if wrong := [shape for k, shape in stacks.items() if k >= self.nin and shape != stack]:
            raise ValueError(f"an output is a stack of shape {wrong[0]}, but the operands broadcast to {stack}")
        if unknown := [name for core in self._cores for name in core if name not in sizes]:
            raise ValueError(f"no input gives the size of the core dimension {unknown[0]}: pass the outputs")
        return stack, [tuple(sizes[name] for name in core) for core in self._cores]

    def __call__(self, *args: Any, out: Any = None, axes: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
        try:
            given = self._operands(args, out)
            results = self._call(given, self._core_axes(axes, axis, keepdims))
        except tracebacks.BAD_INPUT as error:
            tracebacks.shorten(error)
            raise
        return results[0] if self.nout == 1 else tuple(results) or None

    def _call(self, given: list[Any], axes: list[tuple[int, ...]]) -> list[Any]:
        if not all(each is None or isinstance(each, Array | np.ndarray) for each in given[self.nin :]):
            raise TypeError("an output must be an array")
        if not all(each is None or each.flags.writeable for each in given[self.nin :]):
            raise ValueError("output array is read-only")
        given[: self.nin] = [each if type(each) in WEAK else _as_array(each) for each in live.fixed(given[: self.nin])]
        loop = self._loop_for([type(x) if type(x) in WEAK else None if x is None else x.dtype for x in given])
        operands = [
            None
            if each is None
            else self._with_core_last(k, loop.types[k].type(each) if type(each) in WEAK else each, axes[k])
            for k, each in enumerate(given)
        ]
        stack, cores = self._shapes(operands)
        results = self._run(loop, _flattened(operands, stack, cores), stack, cores)
        for k in range(self.nin, self.nargs):
            if given[k] is None:
                result = results[k - self.nin].reshape(stack + (cores[k] or (1,) * len(axes[k])))
                given[k] = (
                    result.transpose(np.argsort(_order(axes[k], result.ndim)).tolist()) if result.ndim else result[()]
                )
        return given[self.nin :]

    def _with_core_last(self, position: int, operand: Any, axes: tuple[int, ...]) -> Any:
        if operand.ndim < len(axes):
            raise ValueError(
                f"{self.py_func.__name__}: operand {position} does not have enough dimensions (has {operand.ndim}, "
                f"and the layout {self.signature} requires {len(axes)})"
            )
        if (order := _order(axes, operand.ndim)) != list(range(operand.ndim)):
            operand = operand.transpose(order)
        if kept := len(axes) - len(self._cores[position]):
            if prod(operand.shape[-kept:]) != 1:
                raise ValueError("with keepdims, an output must have length 1 on each core axis")
            return operand[(..., *[0] * kept)]
        return operand

    def _run(self, loop: Loop, operands: list[Any], stack: Shape, cores: list[Shape]) -> Sequence[Any]:
        if loop not in self._kernels:
            from clarray._vectorize import stacks

            self._kernels[loop] = stacks.kernel_for(self, loop)
        try:
            has_own = any(isinstance(each, Array) for each in operands)
            return self._kernels[loop](*operands, gives_numpy=None if has_own else True)  # type: ignore[no-any-return]
        except DeclinedError as declined:
            if prod(stack) >= _MANY_CALLS:
                what, place = declined.what, declined.place
                message = f"{self.py_func.__name__} is called once for each item, since {what} runs outside its kernel"
                warnings.warn_explicit(message, UserWarning, place.file, place.line)
        return self._one_by_one(unguarded if has_own else np, loop, operands, cores)

    @functools.cached_property
    def _alone(self) -> Any:
        return njit(self.py_func, error_model="numpy", fastmath=self._options["fastmath"])

    def _one_by_one(self, xp: Any, loop: Loop, operands: list[Any], cores: list[Shape]) -> list[Any]:
        """For a function with an operation that has kernels of its own, such as a large product."""
        stack, arrays = self._shapes(operands)[0], []
        has_outputs = any(each is not None for each in operands[self.nin :])
        for k, (each, dtype, core) in enumerate(zip(operands, loop.types, cores, strict=True)):
            array = xp.empty(stack + core, dtype) if each is None else xp.asarray(each, dtype)
            if has_outputs and k < self.nin and k not in self._writable:  # it may overlap one of them
                array = array.copy()
            arrays.append(array if array.shape == stack + core else xp.broadcast_to(array, stack + core))
        keys = [
            () if is_number else (...,) if core else (None,) for is_number, core in zip(loop[1], cores, strict=True)
        ]
        for index in np.ndindex(stack):
            self._alone(*(array[index + key] for array, key in zip(arrays, keys, strict=True)))
        for k in (*self._writable, *range(self.nin, self.nargs)):
            if operands[k] is not None and operands[k] is not arrays[k] and operands[k].shape == arrays[k].shape:
                operands[k][...] = arrays[k]
        return arrays[self.nin :]


def _as_array(value: Any) -> Any:
    return value if isinstance(value, Array) else np.asanyarray(value)


def _order(axes: tuple[int, ...], ndim: int) -> list[int]:
    """All axes, with these last."""
    last = normalize_axis_tuple(axes, ndim)
    return [*(axis for axis in range(ndim) if axis not in last), *last]


def _flattened(operands: list[Any], stack: Shape, cores: list[Shape]) -> list[Any]:
    """With one axis for the stack, if views allow that. Then one kernel serves all stacks, and all of it is shared."""
    size, results = prod(stack), []
    for each, core in zip(operands, cores, strict=True):
        if each is None or each.ndim == len(core):
            results.append(each)
        elif prod(own := each.shape[: each.ndim - len(core)]) == 1:
            results.append(each[(*[0] * len(own), ...)])
        elif own == stack and (len(stack) == 1 or each.flags.c_contiguous):
            results.append(each if len(stack) == 1 else each.reshape(size, *core))
        else:
            return operands
    return results


def guvectorize(
    signatures_or_layout: Any,
    layout: str | None = None,
    /,
    *,
    target: str = "parallel",
    writable_args: Sequence[int] = (),
    fastmath: Any = False,
    identity: Any = None,
    **others: Any,
) -> Any:
    """Compile a function of small arrays, and run it on each of a stack of them, in parallel, as Numba does.

    The layout, such as `"(m,n),(n)->(m)"`, names the last axes of each input and output. The other axes broadcast.
    The function writes its results into its last arguments, and one with no axes into `out[0]`.
    With signatures such as `["void(f8[:,:], f8[:], f8[:])"]` a call makes its outputs; without, they must be passed.
    A call takes `out`, `axes`, `axis` and `keepdims`. Results are NumPy's arrays unless an operand is clarray's.
    """
    check_options("guvectorize", others, target, identity)
    given, text = ((), signatures_or_layout) if layout is None else (signatures_or_layout, layout)
    _cores(text)

    def decorate(function: Any) -> GUFunc:
        if not isinstance(function := getattr(function, "py_func", function), FunctionType):
            raise TypeError(f"guvectorize can only compile a function written in Python, not {function!r}")
        options = {"writable_args": tuple(writable_args), "fastmath": fastmath}
        return GUFunc(function, given if isinstance(given, list | tuple) else [given], text, options)

    return decorate


guvectorize.__module__ = "clarray"
