"""A formula for a GPU.

`fetch` loads the inputs at one index, `evaluate` gives the results, `compute` does both, and `store` writes them.
Loads cannot move past a branch, such as a division has, so kernels fetch for several indices first.
"""

from collections import Counter

from clarray.backends.opencl.compiler import sweeps
from clarray.backends.opencl.compiler.writer import Writer, function, structure
from clarray.ops.ir import elementwise
from clarray.ops.ir.dtypes import BOOL


def per_index(writer: Writer) -> str:
    product = writer.signature.has_product
    extra = f", const {writer.type_of(0)} product" * product
    loaded = writer.signature.formula.behind(writer.loaded_terms, ())  # with the indices of lookups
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
        + function("Inputs fetch(PARAMETERS, const int *at)", [*fetch, "return inputs;"])
        + function(f"Results evaluate(PARAMETERS, const Inputs inputs{extra})", [*evaluate, "return results;"])
        + function(f"Results compute(PARAMETERS, const int *at{extra})", [compute])
        + function("void store(PARAMETERS, const int *at, const Results results)", stores)
    )


def sweeps_per_index(writer: Writer) -> str:
    """For a formula with reductions. Each sweep has `fetch` and `evaluate` for elements, and `conclude` for rows.

    `evaluate` also stores, and leaves each reduction's next term in the field that is named after the reduction.
    """
    body = writer.signature.formula
    parts = sweeps.parts_of(body, sweeps.held_terms(body, is_cpu=False) if writer.signature.held else ())
    fields = sorted({*body.loads, *body.reductions, *(k for element, _ in parts for k in element.saved)})
    source = structure("Element", (f"{writer.type_of(k)} t_{k};" for k in fields))
    source += structure("Row", (f"{writer.type_of(k)} t_{k};" for k in sweeps.row_terms(body, parts)))
    for number, (sweep, (element, row)) in enumerate(zip(body.sweeps, parts, strict=True)):
        loads = [k for k in element.computed if k in body.loads]
        masks = {k: mask for k, mask in _masks(writer).items() if k in loads}
        early = body.behind([*loads, *masks.values()], ())  # with the indices of lookups
        fetch = writer.addresses_of(early)
        fetch += [writer.define(k, value=writer.masked(k, masks[k]) if k in masks else "") for k in early]
        fetch += [f"e->t_{k} = t{k};" for k in loads]
        computed = [k for k in element.computed if k not in loads]
        evaluate = _lines(writer, element._replace(given=element.given + loads, computed=computed), "")
        evaluate += [f"e->t_{k} = t{body.terms[k].arguments[0]};" for k in sweep.reductions]
        source += function(f"void fetch_{number}(PARAMETERS, const int *at, Element *e)", fetch)
        source += function(f"void evaluate_{number}(PARAMETERS, const int *at, const Row *row, Element *e)", evaluate)
        conclude = f"void conclude_{number}(PARAMETERS, const int *at, Row *row, const int offset)"
        source += function(conclude, _lines(writer, row, "offset"))
    return source


def _masks(writer: Writer) -> dict[int, int]:
    """The loads that only a `where` reads, as in `X[labels == j].sum(0)`, each with its condition.

    That must be the same for all lanes, so that whole lines of memory can be left unread.
    """
    body, strides = writer.signature.formula, writer.signature.lane_strides
    varying = {k for k, stride in zip(body.loads, strides, strict=False) if stride}.union(body.reductions)
    readers = Counter([*body.results, *(k for term in body.terms for k in term.arguments)])
    choices = (arguments[:2] for op, arguments, dtype in body.terms if op is elementwise.where(dtype))
    return {
        load: mask
        for mask, load in choices
        if mask < load and body.terms[load].op == "load" and readers[load] == 1 and load in varying
        if varying.isdisjoint(body.behind([mask], ())) and body.terms[mask].dtype == BOOL
    }


def _lines(writer: Writer, part: sweeps.Part, offset: str) -> list[str]:
    def field(k: int) -> str:
        return f"{'row' if k in writer.signature.formula.per_row else 'e'}->t_{k}"

    return [
        *writer.addresses_of(part.computed, part.stored),
        *(writer.define(k, value=field(k)) for k in part.given),
        *map(writer.define, part.computed),
        *(f"{field(k)} = t{k};" for k in part.saved),
        *(writer.store(writer.results.index(k), f"t{k}", offset=offset) for k in part.stored),
    ]
