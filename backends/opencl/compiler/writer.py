"""Statements of C for the terms of a formula."""

from collections.abc import Iterable, Iterator

from clarray.backends.opencl.compiler import types
from clarray.backends.opencl.compiler.arguments import ANY_STRIDE, Arguments
from clarray.backends.opencl.compiler.expressions import expression
from clarray.ops.ir import dtypes
from clarray.ops.ir.dtypes import DType
from clarray.ops.ir.elementwise import Map
from clarray.ops.schedule.formula import SHIFTS


class Writer:
    def __init__(self, arguments: Arguments) -> None:
        self.signature = arguments.signature
        self.terms = self.signature.formula.terms
        self.results = self.signature.formula.results
        self.operands = arguments.operands
        leaves = self.signature.formula.loads
        self._operand_of = {term: k for k, term in enumerate(leaves[self.signature.has_product :])}
        self._shifts = {k for term, k in self._operand_of.items() if self.terms[term].op in SHIFTS}
        self._scalar_of = {t: k for k, t in enumerate(k for k, term in enumerate(self.terms) if term.op == "scalar")}

    def addresses_of(self, terms: Iterable[int], results: Iterable[int] = ()) -> list[str]:
        """For the loads among these terms, and for the stores of these results."""
        loads = [self._operand_of[k] for k in terms if k in self._operand_of]
        return self.addresses([*loads, *(self.stores[self.results.index(k)] for k in results)])

    def addresses(self, which: Iterable[int]) -> list[str]:
        lines = []
        for k in which:
            name, lane = self.operands[k].name, self.signature.lane
            parts = [f"at[{axis}] * g.{name}[{axis}]" for axis in range(self.signature.rank) if axis != lane]
            parts += self._along_lane(k, f"at[{lane}]")
            # Until its indices have added their part, a shifted address may lie a whole table beyond the end.
            kind, cast = ("long", "(long)") if k in self._shifts else (self.operands[k].index_type, "")
            lines.append(f"const {kind} {name}_at = {cast}{' + '.join([f'v.{name}', *parts])};")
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
        kind, op = self.type_of(number), self.terms[number].op
        if value or op != "pad_constant":
            return f"const {kind} t{number} = {value or self._value(number, lane)};"
        inside = " & ".join(f"((uint)({at}) < {extent})" for _, at, extent, _ in self._shifted(number, lane))
        nearest = f"const {kind} nearest{number} = {self._value(number, lane)};"  # a load under a condition is slow
        return f"{nearest} const {kind} t{number} = {inside} ? nearest{number} : ({kind})0;"

    def masked(self, load: int, mask: int) -> str:
        return f"t{mask} ? {self._value(load, '')} : ({self.type_of(load)})0"

    def _indexed(self, lookup: int, axis: int) -> tuple[str, str]:
        """The extent and the stride of an axis of its table."""
        fields = f"g.in{self._operand_of[lookup]}_indexed"
        return f"{fields}[{2 * axis}]", f"{fields}[{2 * axis + 1}]"

    def _shifted(self, lookup: int, lane: str) -> Iterator[tuple[int, str, str, str]]:
        """For each index of a roll or a pad: its operand, its value, and its axis. Lanes taken together move alike."""
        op, indices, _ = self.terms[lookup]
        for axis, index in enumerate(indices):
            # Pads that share an index name the same extent and stride, so that the compiler shares their arithmetic.
            first = lookup if op == "roll" else next(k for k, term in enumerate(self.terms) if index in term.arguments)
            position = self._operand_of[index]
            yield position, self._index(position, lane and "from"), *self._indexed(first, axis)

    def _value(self, number: int, lane: str) -> str:
        op, arguments, dtype = self.terms[number]
        if isinstance(op, Map):
            return expression(op, self.arguments_of(number), for_cpu=bool(lane))
        if op == "scalar":
            field = f"v.scalar{self._scalar_of[number]}"
            return f"({types.value_type(dtype)})({field}[0], {field}[1])" if dtype.kind == "c" else field
        if number not in self._operand_of:
            return f"product[{lane}]" if lane else "product"
        k = self._operand_of[number]
        index = self._index(k, lane)
        if op in SHIFTS:
            for position, at, extent, stride in self._shifted(number, lane):
                index += f" + (v.in{position} + {op}_by({at}, {extent})) * {stride}"
            index = index if lane else f"(int)({index})"  # which lets a GPU's compiler drop the upper halves
        for axis, argument in enumerate(arguments if op == "gather" else ()):
            index += f" + gathered(t{argument}, {', '.join(self._indexed(number, axis))})"
        if lane and dtype.kind == "c":
            return f"({self.type_of(number)})({', '.join(_parts(f'in{k} + ({index})', dtype, 'global const'))})"
        return index if op == "position" else types.load(f"in{k}", index, dtype)

    def cuts_along_lane(self, terms: Iterable[int]) -> list[str]:
        """For each index of these terms' rolls and pads that changes from lane to lane: where it must stop."""
        cuts = []
        for term in (term for term in terms if self.terms[term].op in SHIFTS):
            for position, at, extent, _ in self._shifted(term, "i"):
                call = "next_wrap({})" if self.terms[term].op == "roll" else f"next_border({{}}, {extent})"
                cuts += [call.format(f"from, stop, {at}, {step}") for step in self._along_lane(position, "1")]
        return list(dict.fromkeys(cuts))

    def store(self, result: int, value: str, lane: str = "", offset: str = "") -> str:
        k = len(self._operand_of) + result
        index = self._index(k, lane) + f" + {offset}" * bool(offset)
        if lane and (dtype := self.operands[k].dtype).kind == "c":
            real, imag = _parts(f"out{result} + ({index})", dtype, "global")
            return f"{real} = {value}.x, {imag} = {value}.y;"
        return types.store(f"out{result}", index, value, self.operands[k].dtype)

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


def _parts(address: str, dtype: DType, space: str) -> list[str]:
    """The two reals of a complex number in memory. A CPU's loop that touches it whole is not vectorised."""
    return [f"(({space} {types.value_type(dtypes.real_part(dtype))} *)({address}))[{k}]" for k in (0, 1)]


def structure(name: str, fields: Iterable[str]) -> str:
    return f"typedef struct {{ {' '.join(fields) or 'char none;'} }} {name};\n"


def function(head: str, lines: Iterable[str]) -> str:
    return f"INLINE {head} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
