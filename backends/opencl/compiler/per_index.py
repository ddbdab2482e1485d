"""A formula for a GPU.

`fetch` loads the inputs at one index, `evaluate` gives the results, `compute` does both, and `store` writes them.
Loads cannot move past a branch, such as a division has, so kernels fetch for several indices first.
"""

from clarray.backends.opencl.compiler.writer import Writer, function


def per_index(writer: Writer) -> str:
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
        + function("Inputs fetch(PARAMETERS, const int *at)", [*fetch, "return inputs;"])
        + function(f"Results evaluate(PARAMETERS, const Inputs inputs{extra})", [*evaluate, "return results;"])
        + function(f"Results compute(PARAMETERS, const int *at{extra})", [compute])
        + function("void store(PARAMETERS, const int *at, const Results results)", stores)
    )
