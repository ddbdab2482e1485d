"""The C functions for a formula, which the kernels in `kernels/` call."""

from collections.abc import Sequence

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import Arguments
from clarray.backends.opencl.compiler.expressions import definitions, expression
from clarray.backends.opencl.compiler.per_index import per_index
from clarray.backends.opencl.compiler.per_run import per_run
from clarray.backends.opencl.compiler.writer import Writer, function
from clarray.backends.opencl.driver.traits import Traits
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.primitives import neutral_element


def formula_source(arguments: Arguments, traits: Traits) -> str:
    """Everything that comes before a kernel's text."""
    return formula_definitions([(arguments, None)]) + formula_functions(arguments, traits, None)


def formula_definitions(formulas: Sequence[tuple[Arguments, Map | None]]) -> str:
    """The helpers that these formulas call, and the operations with which they are reduced."""
    terms = [term for arguments, _ in formulas for term in arguments.signature.formula.terms]
    ops = [op for op in (*(term.op for term in terms), *(combine for _, combine in formulas)) if isinstance(op, Map)]
    return definitions(ops, (term.dtype for term in terms))


def formula_functions(arguments: Arguments, traits: Traits, combine: Map | None) -> str:
    """A reduction also gets its type T, NEUTRAL, `combine` and `result_at`, the index of a result in out0."""
    writer = Writer(arguments)
    source = arguments.declarations() + kernels.text("unravel")
    source += per_run(writer, traits.vector_bytes, combine is not None) if traits.is_cpu else per_index(writer)
    if combine:
        neutral = types.literal(neutral_element(combine), combine.dtype)
        source += types.defines(T=types.value_type(combine.dtype), NEUTRAL=neutral)
        source += function("T combine(const T a, const T b)", [f"return {expression(combine, ['a', 'b'])};"])
        source += function(
            "int result_at(PARAMETERS, const int *at)", [*writer.addresses(writer.stores), "return out0_at;"]
        )
    return source
