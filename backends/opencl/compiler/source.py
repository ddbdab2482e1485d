"""The C functions for a formula, which the kernels in `kernels/` call."""

from collections.abc import Sequence

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Arguments
from clarray.backends.opencl.compiler.expressions import definitions, expression
from clarray.backends.opencl.compiler.per_index import per_index, sweeps_per_index
from clarray.backends.opencl.compiler.per_run import per_run, sweeps_per_run
from clarray.backends.opencl.compiler.writer import Writer, function
from clarray.backends.opencl.driver.traits import Traits
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.primitives import neutral_element


def formula_source(arguments: Arguments, traits: Traits) -> str:
    """Everything that comes before a kernel's text."""
    return formula_definitions([arguments]) + formula_functions(arguments, traits)


def formula_definitions(formulas: Sequence[Arguments], *others: Map) -> str:
    """The helpers that these formulas call, and those of some other operations."""
    bodies = [arguments.signature.formula for arguments in formulas]
    terms = [term for body in bodies for term in body.terms]
    ops = [term.op for term in terms] + [combine for body in bodies for combine in body.reductions.values()]
    maps = [op for op in (*ops, *others) if isinstance(op, Map)]
    return definitions(maps, (term.dtype for term in terms))


def formula_functions(arguments: Arguments, traits: Traits) -> str:
    """Each reduction gets its type, its neutral element and its operation, as T_3, NEUTRAL_3 and `combine_3`."""
    writer, reductions = Writer(arguments), arguments.signature.formula.reductions
    source = arguments.declarations() + kernels.text("unravel")
    if arguments.signature.formula.lookups:
        source += kernels.text("lookups")
    if not reductions:
        return source + (per_run(writer, traits.vector_bytes) if traits.is_cpu else per_index(writer))
    for k, op in reductions.items():
        neutral = types.literal(neutral_element(op), op.dtype)
        source += types.defines(**{f"T_{k}": types.value_type(op.dtype), f"NEUTRAL_{k}": neutral})
        combined = [f"return {expression(op, ['a', 'b'], traits.is_cpu)};"]
        source += function(f"T_{k} combine_{k}(const T_{k} a, const T_{k} b)", combined)
    return source + (sweeps_per_run(writer, traits.vector_bytes) if traits.is_cpu else sweeps_per_index(writer))
