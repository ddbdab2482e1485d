"""The loops of a function under `guvectorize`."""

from functools import partial
from typing import TYPE_CHECKING

from clarray._loops import signatures
from clarray._vectorize.running import Kernel, each_position, under_numbas_rules
from clarray.ops.loops.frontend.environment import Callee, Options
from clarray.ops.loops.frontend.values import NUMBERS, Value, View, describe
from clarray.ops.loops.operands import ONE, ZERO, Affine, affine
from clarray.ops.loops.translate import Translator
from clarray.ops.loops.tree import Extents, For, allocated_in, walk, written_in

if TYPE_CHECKING:
    from clarray._vectorize.gufunc import GUFunc, Loop


def kernel_for(gufunc: "GUFunc", loop: "Loop") -> Kernel:
    is_fast_math = signatures.options_for(fastmath=gufunc._options["fastmath"]).is_fast_math
    return Kernel(gufunc.py_func, partial(_write, gufunc, loop), is_fast_math)


def inlined(t: Translator, gufunc: "GUFunc", operands: list[Value]) -> Value:
    """A call in a compiled function, whose numbers may have become wider than the signatures' types."""
    with under_numbas_rules(t, tuple(operands)) as given:
        given = [each if each is None or isinstance(each, NUMBERS) else t.view(each) for each in given]
        kinds = [each and each.dtype for each in given]
        try:
            loop = gufunc._loop_for(kinds)
        except TypeError:
            loop = gufunc._loop_for(kinds, "same_kind")
        results = _write(gufunc, loop, t, *given)
    return results[0] if gufunc.nout == 1 else results or None


def _shapes(t: Translator, gufunc: "GUFunc", operands: tuple[Value, ...]) -> tuple[Extents, list[Extents]]:
    """The shape of the stack, and the core shape of each operand."""
    sizes = {name: affine(int(name)) for core in gufunc._cores for name in core if name.isdigit()}
    stacks = []
    for operand, core in zip(operands, gufunc._cores, strict=True):
        if operand is None:
            continue
        array = t.array(operand)
        if (split := len(array.shape) - len(core)) < 0:
            raise ValueError(f"{describe(operand)} does not have enough dimensions for the layout {gufunc.signature}")
        stacks.append(t.rearranged(array, range(split)))
        for name, extent in zip(core, array.shape[split:], strict=True):
            message = f"a mismatch in the core dimension {name} (size {{}} is different from {{}})"
            t.require_equal(extent, sizes.setdefault(name, extent), message)
    if unknown := [name for core in gufunc._cores for name in core if name not in sizes]:
        raise ValueError(f"no input gives the size of the core dimension {unknown[0]}")
    return t.common_shape(stacks), [tuple(sizes[name] for name in core) for core in gufunc._cores]


def _item(t: Translator, view: View, steps: list[Affine], core: Extents, index: Extents) -> View:
    """What the function sees of an operand. `steps` has 0 for each axis that is broadcast, and else 1."""
    own = map(t.times, index[len(index) - len(steps) :], steps)
    return View(view.base, t.subscripts(view, (*own, *[ZERO] * len(core))), view.axes[len(steps) :], core)


def _write(gufunc: "GUFunc", loop: "Loop", t: Translator, *operands: Value) -> tuple[Value, ...]:
    """Gives the outputs."""
    (stack, cores), nin = _shapes(t, gufunc, operands), gufunc.nin
    outputs = [each for each in operands[nin:] if each is not None]
    if not all(isinstance(each, View) for each in outputs):
        raise TypeError("an output must be an array")
    working, steps = [], []
    for k, (given, dtype, core) in enumerate(zip(operands, loop.types, cores, strict=True)):
        each = t.allocate(stack + core, dtype) if given is None else given
        if not loop.are_numbers[k]:
            each = t.view(each)
            is_overwritten = k < nin and any(each.base.memory.may_be(out.base.memory) for out in outputs)
            if each.dtype != dtype or (is_overwritten and k not in gufunc._writable):
                each = t.copy(each, dtype)
        own = each.shape[: len(each.shape) - len(core)] if isinstance(each, View) else ()
        if k >= nin:
            if len(own) != len(stack):
                raise ValueError(f"an output has too few dimensions for a stack with {len(stack)}")
            for extent, wanted in zip(own, stack, strict=True):
                t.require_equal(extent, wanted, "an output has an axis of length {} where the operands have {}")
        steps.append([ONE] * len(own) if k >= nin else list(map(t._step_for, own, stack[len(stack) - len(own) :])))
        working.append(each)

    with t.inside(t.scope.inner()) as nest, each_position(t, stack) as index:
        args = []
        for each, own_steps, core, dtype, is_number in zip(working, steps, cores, *loop, strict=True):
            item = _item(t, each, own_steps, core, index) if isinstance(each, View) else each
            args.append(
                t.converted(t.at(item, ()), dtype) if is_number else item if core else t.rearranged(item, [None])
            )
        result = t.call_function(Callee(gufunc.py_func, Options(raises_on_zero=False)), tuple(args), {})
        if result is not None and gufunc._loops:
            raise TypeError(
                f"{gufunc.py_func.__name__} returns {describe(result)}: write results into its last arguments"
            )
    t.adopt(nest)

    own_buffers = {buffer for each in working[nin:] for buffer in each.base.memory.buffers}
    if written_in(nest.statements) - allocated_in(nest.statements) - own_buffers:  # then only a proof will do
        for statement in walk(nest.statements):
            if isinstance(statement, For) and affine(statement.counter) in index:
                statement.kind = "range"
    for k, (given, each) in enumerate(zip(operands, working, strict=True)):
        if isinstance(given, View) and each is not given and (k >= nin or k in gufunc._writable):
            t.assign(given, each)
    return tuple(each if given is None else given for given, each in zip(operands[nin:], working[nin:], strict=True))
