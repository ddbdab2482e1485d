"""The C functions for a formula, which the kernels in `kernels/` call.

For a GPU: `fetch` loads the inputs at one index, `evaluate` gives the results, `compute` does both, and `store`
writes them. Loads cannot move past a branch, such as a division has, so kernels fetch for several indices first.
For a CPU: `run` does both for up to RUN neighbouring indices, in loops that vectorise.
"""

from collections.abc import Iterable

from clarray.backends.opencl import kernels
from clarray.backends.opencl.codegen import types
from clarray.backends.opencl.codegen.arguments import ANY_STRIDE, Arguments
from clarray.backends.opencl.codegen.expressions import definitions, expression, is_vector_call
from clarray.backends.opencl.traits import Traits
from clarray.ops.elementwise import Map
from clarray.ops.primitives import neutral_element

RUN = 512


class _Writer:
    def __init__(self, arguments: Arguments) -> None:
        self.signature = arguments.signature
        self.terms = self.signature.formula.terms
        self.results = self.signature.formula.results
        self.operands = arguments.operands
        leaves = [k for k, term in enumerate(self.terms) if term.op in ("load", "position")]
        self._operand_of = {term: k for k, term in enumerate(leaves[self.signature.has_product :])}
        self._scalar_of = {t: k for k, t in enumerate(k for k, term in enumerate(self.terms) if term.op == "scalar")}

    def addresses(self, which: Iterable[int]) -> list[str]:
        lines = []
        for k in which:
            name, lane = self.operands[k].name, self.signature.lane
            parts = [f"at[{axis}] * g.{name}[{axis}]" for axis in range(self.signature.rank) if axis != lane]
            parts += self._along_lane(k, f"at[{lane}]")
            lines.append(f"const {self.operands[k].index_type} {name}_at = {' + '.join([f'v.{name}', *parts])};")
        return lines

    def _along_lane(self, k: int, count: str) -> list[str]:
        stride = self.signature.lane_strides[k]
        if stride == ANY_STRIDE:
            return [f"{count} * g.{self.operands[k].name}[LANE]"]
        return [count] * stride

    def _index(self, k: int, lane: str) -> str:
        return " + ".join([f"{self.operands[k].name}_at", *(self._along_lane(k, lane) if lane else [])])

    def arguments_of(self, number: int) -> list[str]:
        op, arguments, _ = self.terms[number]
        assert isinstance(op, Map)
        return [types.cast(f"t{a}", self.terms[a].dtype, to) for a, to in zip(arguments, op.operands, strict=True)]

    def define(self, number: int, lane: str = "", value: str = "") -> str:
        return f"const {types.value_type(self.terms[number].dtype)} t{number} = {value or self._value(number, lane)};"

    def _value(self, number: int, lane: str) -> str:
        op, _, dtype = self.terms[number]
        if isinstance(op, Map):
            return expression(op, self.arguments_of(number), for_cpu=bool(lane))
        if op == "scalar":
            field = f"v.scalar{self._scalar_of[number]}"
            return f"({types.value_type(dtype)})({field}[0], {field}[1])" if dtype.kind == "c" else field
        if number not in self._operand_of:
            return f"product[{lane}]" if lane else "product"
        k = self._operand_of[number]
        return self._index(k, lane) if op == "position" else types.load(f"in{k}", self._index(k, lane), dtype)

    def store(self, result: int, value: str, lane: str = "") -> str:
        k = len(self._operand_of) + result
        return types.store(f"out{result}", self._index(k, lane), value, self.operands[k].dtype)

    @property
    def loaded_terms(self) -> list[int]:
        return list(self._operand_of)

    @property
    def loads(self) -> range:
        return range(len(self._operand_of))

    @property
    def stores(self) -> range:
        return range(len(self._operand_of), len(self.operands))

    def type_of(self, number: int) -> str:
        return types.value_type(self.terms[number].dtype)


def _function(head: str, lines: Iterable[str]) -> str:
    return f"INLINE {head} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _per_index(writer: _Writer) -> str:
    product = writer.signature.has_product
    extra = f", const {writer.type_of(0)} product" * product
    loaded = writer.loaded_terms
    inputs = " ".join(f"{writer.type_of(term)} t{term};" for term in loaded) or "char none;"
    outputs = " ".join(f"{writer.type_of(term)} out{k};" for k, term in enumerate(writer.results))
    fetch = [*writer.addresses(writer.loads), *map(writer.define, loaded), "Inputs inputs;"]
    fetch += [f"inputs.t{term} = t{term};" for term in loaded] or ["inputs.none = 0;"]
    evaluate = [writer.define(k, value=f"inputs.t{k}" * (k in loaded)) for k in range(len(writer.terms))]
    evaluate += ["Results results;", *(f"results.out{k} = t{term};" for k, term in enumerate(writer.results))]
    compute = f"return evaluate(ARGUMENTS, fetch(ARGUMENTS, at){', product' * product});"
    stores = [
        *writer.addresses(writer.stores),
        *(writer.store(k, f"results.out{k}") for k in range(len(writer.results))),
    ]
    return (
        f"typedef struct {{ {inputs} }} Inputs;\ntypedef struct {{ {outputs} }} Results;\n"
        + _function("Inputs fetch(PARAMETERS, const int *at)", [*fetch, "return inputs;"])
        + _function(f"Results evaluate(PARAMETERS, const Inputs inputs{extra})", [*evaluate, "return results;"])
        + _function(f"Results compute(PARAMETERS, const int *at{extra})", [compute])
        + _function("void store(PARAMETERS, const int *at, const Results results)", stores)
    )


def _per_run(writer: _Writer, vector_bytes: int, reduces: bool) -> str:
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
            op, width = terms[k].op, vector_bytes // terms[k].dtype.itemsize
            assert isinstance(op, Map)
            names = [f"argument{k}_{a}" for a in range(len(op.operands))]
            arrays.update(dict.fromkeys([f"kept{k}", *names], writer.type_of(k)))
            body += [f"{name}[i] = {value};" for name, value in zip(names, writer.arguments_of(k), strict=True)]
            after += [f"PAD({name}, {width})" for name in names]
            call = op.code.format(*(f"vload{width}(0, {name} + i)" for name in names))
            after.append(f"for (int i = 0; i < count; i += {width}) vstore{width}({call}, 0, kept{k} + i);")
        if now == last and reduces:
            body.append(f"terms[i] = t{writer.results[0]};")
        elif now == last:
            body += [writer.store(k, f"t{term}", "i") for k, term in enumerate(writer.results)]
        loops.append(["EACH_LANE {", *(f"  {line}" for line in body), "}", *after])
    extra = f", {writer.type_of(writer.results[0])} *terms" * reduces
    extra += f", global const {writer.type_of(0)} *product" * writer.signature.has_product
    lines = writer.addresses(writer.loads if reduces else range(len(writer.operands)))
    lines += [f"{kind} {name}[RUN] ALIGNED(64);" for name, kind in arrays.items()]
    lines += [line for loop in reversed(loops) for line in loop]
    return types.defines(RUN=RUN) + _function(f"void run(PARAMETERS, const int *at, const int count{extra})", lines)


def formula_source(arguments: Arguments, traits: Traits, combine: Map | None = None) -> str:
    """Everything that comes before a kernel's text.

    A reduction also gets its type T, NEUTRAL, `combine` and `result_at`, the index of a result in out0.
    """
    writer = _Writer(arguments)
    ops = [term.op for term in writer.terms if isinstance(term.op, Map)] + ([combine] if combine else [])
    source = definitions(ops, (term.dtype for term in writer.terms)) + arguments.declarations()
    source += kernels.text("unravel")
    source += _per_run(writer, traits.vector_bytes, combine is not None) if traits.is_cpu else _per_index(writer)
    if combine:
        neutral = types.literal(neutral_element(combine), combine.dtype)
        source += types.defines(T=types.value_type(combine.dtype), NEUTRAL=neutral)
        source += _function("T combine(const T a, const T b)", [f"return {expression(combine, ['a', 'b'])};"])
        source += _function(
            "int result_at(PARAMETERS, const int *at)", [*writer.addresses(writer.stores), "return out0_at;"]
        )
    return source
