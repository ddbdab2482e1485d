"""A formula for a CPU: `run` computes and stores up to RUN neighbouring indices, in loops that vectorise."""

from collections.abc import Mapping, Sequence

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import sweeps, types
from clarray.backends.opencl.compiler.expressions import is_vector_call, lanes_of_call
from clarray.backends.opencl.compiler.writer import Writer, function, structure
from clarray.ops.ir import dtypes
from clarray.ops.ir.elementwise import Map
from clarray.ops.schedule.formula import SHIFTS

RUN = 512
ROWS_SIDE_BY_SIDE, ROWS_IN_TURN = 4 * RUN, 4  # that a task of a reduction has, if its lanes cross rows and if not


def per_run(writer: Writer, vector_bytes: int) -> str:
    stores = [writer.store(k, f"t{term}", "i") for k, term in enumerate(writer.results)]
    lines = writer.addresses(range(len(writer.operands)))
    lines += _loops(
        writer, vector_bytes, writer.signature.formula.behind(writer.results, ()), {}, writer.results, stores
    )
    extra = f", global const {writer.type_of(0)} *product" * writer.signature.has_product
    return _head() + function(f"void run(PARAMETERS, const int *at, const int count{extra})", lines)


def sweeps_per_run(writer: Writer, vector_bytes: int) -> str:
    """For a formula with reductions. Each sweep has a `run` for elements, and a `conclude` for rows.

    `run` combines each lane with its own total. The first lane's row, total and held terms are at the given places.
    """
    signature = writer.signature
    body, crosses_rows = signature.formula, signature.lane < signature.kept_axes
    parts = sweeps.parts_of(body, sweeps.held_terms(body, is_cpu=True) if signature.held else ())

    def arrays(name: str, terms: Sequence[int], length: int | str) -> str:
        return structure(name, (f"{writer.type_of(k)} t_{k}[{length}] ALIGNED(64);" for k in terms))

    def field(k: int) -> str:
        return f"rows->t_{k}[row{' + i' * crosses_rows}]" if k in body.per_row else f"held->t_{k}[position + i]"

    def lines(part: sweeps.Part, wanted: Sequence[int], ending: list[str], offset: str) -> list[str]:
        steady = [k for k in part.given if k in body.per_row and not crosses_rows]
        given = {k: f"steady{k}" if k in steady else field(k) for k in part.given}
        ending += [f"{field(k)} = t{k};" for k in part.saved]
        ending += [writer.store(writer.results.index(k), f"t{k}", "i", offset) for k in part.stored]
        return [
            *writer.addresses_of(part.computed, part.stored),
            *(f"const {writer.type_of(k)} steady{k} = {field(k)};" for k in steady),
            *_loops(writer, vector_bytes, part.computed, given, [*wanted, *part.saved, *part.stored], ending),
        ]

    source = _head() + types.defines(WAYS=ROWS_IN_TURN, PIECE=64, ROWS=ROWS_SIDE_BY_SIDE if crosses_rows else "WAYS")
    is_light = len(body.terms) <= 4 and all(t.dtype.kind in "fc" and not is_vector_call(t.op) for t in body.terms)
    source += types.defines(IS_LIGHT=is_light)
    source += arrays("Rows", sweeps.row_terms(body, parts), "ROWS")
    source += arrays("Held", [k for element, _ in parts for k in element.saved], signature.held)
    common = "PARAMETERS, const int *at, const int count, Rows *rows, const int row"
    for number, (sweep, (element, row)) in enumerate(zip(body.sweeps, parts, strict=True)):
        source += _totals(writer, number, "ROWS" if crosses_rows else "WAYS * PIECE")
        combining = [_combining(k, *body.terms[k].arguments) for k in sweep.reductions]
        run = f"void run_{number}({common}, Totals_{number} *totals, const int total, Held *held, const int position)"
        source += function(run, lines(element, sweep.needs, combining, ""))
        source += function(f"void conclude_{number}({common}, const int offset)", lines(row, (), [], "offset"))
    return source


def _head() -> str:
    return types.defines(RUN=RUN) + kernels.text("lanes")


def _loops(
    writer: Writer,
    vector_bytes: int,
    computed: Sequence[int],
    given: Mapping[int, str],
    wanted: Sequence[int],
    ending: list[str],
) -> list[str]:
    """Loops over the lanes, of which the last has the `wanted` terms and ends in these lines.

    Vector calls cut the work into phases, which pass values on in private arrays.
    """
    terms = writer.terms
    is_call = {k: is_vector_call(terms[k].op) for k in computed if terms[k].arguments}  # of each operation
    phase: dict[int, int] = {}
    for k in is_call:
        phase[k] = max(phase.get(a, 0) for a in terms[k].arguments) + is_call[k]
    last = max(phase.values(), default=0)
    arrays: dict[str, str] = {}
    loops: list[list[str]] = []
    for now in reversed(range(last + 1)):  # backwards, so that a phase knows what later ones need of it
        calls = [k for k in phase if is_call[k] and phase[k] == now + 1]
        inline = [k for k in phase if not is_call[k] and phase[k] == now]
        needed = {a for k in inline + calls for a in terms[k].arguments}.union(wanted if now == last else ())
        body = []
        for k in sorted(needed.difference(inline)):
            if k in phase:
                arrays[f"kept{k}"] = writer.type_of(k)
            body.append(writer.define(k, "i", f"kept{k}[i]" if k in phase else given.get(k, "")))
        body += [writer.define(k, "i") for k in inline]
        body += [f"kept{k}[i] = t{k};" for k in inline if f"kept{k}" in arrays]
        after = []
        for k in calls:
            op = terms[k].op
            assert isinstance(op, Map)
            width = lanes_of_call(op, vector_bytes)
            names = [f"argument{k}_{a}" for a in range(len(op.operands))]
            arrays.update(dict.fromkeys([f"kept{k}", *names], writer.type_of(k)))
            body += [f"{name}[i] = {value};" for name, value in zip(names, writer.arguments_of(k), strict=True)]
            after += [f"PAD_RUN({name}, {width})" for name in names]
            result, *vectors = (f"(({writer.type_of(k)}{width} *){name})[i]" for name in (f"kept{k}", *names))
            after.append(f"for (int i = 0; i * {width} < count; i++) {result} = {op.code.format(*vectors)};")
        if now == last:
            body += ending
        loops.append([*_over_lanes(writer, inline, body), *after] if body else [])
    declarations = [f"{kind} {name}[RUN] ALIGNED(64);" for name, kind in arrays.items()]
    return declarations + [line for loop in reversed(loops) for line in loop]


def _over_lanes(writer: Writer, computed: Sequence[int], body: list[str]) -> list[str]:
    """A run is cut where a roll wraps and at the border of a pad, so that each part reads neighbouring elements."""
    lines = [f"  {line}" for line in body]
    if not any(writer.terms[k].op in SHIFTS for k in computed):
        return ["EACH_OF_RUN {", *lines, "}"]
    return [
        "ROLLED for (int from = 0, stop = count; from < count; from = stop, stop = count) {",
        *(f"  stop = {cut};" for cut in writer.cuts_along_lane(computed)),
        "  INDEPENDENT for (ptrdiff_t i = from; i < stop; i++) {",
        *(f"  {line}" for line in lines),
        "  }",
        "}",
    ]


def _totals(writer: Writer, sweep: int, length: str) -> str:
    """The struct of a sweep's totals, and access to each. A complex one has its parts apart, as vectors need them."""
    fields, functions = [], ""
    for k in writer.signature.formula.sweeps[sweep].reductions:
        dtype = writer.terms[k].dtype
        values = ("value.x", "value.y") if dtype.kind == "c" else ("value",)
        fields.append(f"{types.value_type(dtypes.real_part(dtype))} t_{k}[{len(values)}][{length}] ALIGNED(64);")
        places, which = (
            [f"totals->t_{k}[{part}][i]" for part in range(len(values))],
            f"Totals_{sweep} *totals, ptrdiff_t i",
        )
        functions += function(f"T_{k} total_{k}({which})", [f"return (T_{k})({', '.join(places)});"])
        setting = [f"{place} = {value};" for place, value in zip(places, values, strict=True)]
        functions += function(f"void set_total_{k}({which}, const T_{k} value)", setting)
    return structure(f"Totals_{sweep}", fields) + functions


def _combining(reduction: int, term: int) -> str:
    place = "totals, total + i"
    return f"set_total_{reduction}({place}, combine_{reduction}(total_{reduction}({place}), t{term}));"
