"""A formula for a CPU: `run` computes and stores up to RUN neighbouring indices, in loops that vectorise.

In a reduction it combines each lane with its own total instead.
"""

from clarray.backends.opencl import kernels
from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.expressions import is_vector_call, lanes_of_call
from clarray.backends.opencl.compiler.writer import Writer, function
from clarray.ops.ir.elementwise import Map

RUN = 512


def per_run(writer: Writer, vector_bytes: int, reduces: bool) -> str:
    """Vector calls cut the loop over lanes into phases, which pass values on in private arrays."""
    terms = writer.terms
    is_call = [is_vector_call(term.op) for term in terms]
    phase: list[int] = []
    for number, term in enumerate(terms):
        phase.append(max((phase[a] for a in term.arguments), default=0) + is_call[number])
    last = max(phase)
    arrays: dict[str, str] = {}
    loops: list[list[str]] = []
    for now in reversed(range(last + 1)):  # backwards, so that a phase knows what later ones need of it
        calls = [k for k in range(len(terms)) if is_call[k] and phase[k] == now + 1]
        inline = [k for k, term in enumerate(terms) if term.arguments and not is_call[k] and phase[k] == now]
        needed = {a for k in inline + calls for a in terms[k].arguments} | set(writer.results * (now == last))
        body = []
        for k in sorted(needed.difference(inline)):
            if terms[k].arguments:
                arrays[f"kept{k}"] = writer.type_of(k)
            body.append(writer.define(k, "i", f"kept{k}[i]" * bool(terms[k].arguments)))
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
        if now == last and reduces:
            body += _combining(writer)
        elif now == last:
            body += [writer.store(k, f"t{term}", "i") for k, term in enumerate(writer.results)]
        loops.append(["EACH_OF_RUN {", *(f"  {line}" for line in body), "}", *after])
    total = writer.type_of(writer.results[0])
    extra = f", {total} *totals" * reduces
    extra += f", global const {writer.type_of(0)} *product" * writer.signature.has_product
    lines = writer.addresses(writer.loads if reduces else range(len(writer.operands)))
    lines += [f"{kind} {name}[RUN] ALIGNED(64);" for name, kind in arrays.items()]
    lines += [line for loop in reversed(loops) for line in loop]
    head = types.defines(RUN=RUN) + kernels.text("lanes") + f"INLINE {total} combine({total}, {total});\n" * reduces
    return head + function(f"void run(PARAMETERS, const int *at, const int count{extra})", lines)


def _combining(writer: Writer) -> list[str]:
    """A loop that loads or stores a complex number is not vectorised. So totals of real terms go by their parts."""
    (result,) = writer.results
    is_complex = [term.dtype.kind == "c" for term in writer.terms]
    if not (is_complex[result] and writer.terms[result].arguments and sum(is_complex) == 1):
        return [f"totals[i] = combine(totals[i], t{result});"]
    pair = writer.type_of(result)
    real, imag = (f"(({pair[:-1]} *)totals)[2 * i + {part}]" for part in (0, 1))
    total = f"const {pair} total = combine(({pair})({real}, {imag}), t{result});"
    return [total, f"{real} = total.x, {imag} = total.y;"]
