"""Write what a release stores for its users, for `test_stored.py` to open in every later one.

With that release installed: `python tests/compat/store.py tests/compat/RELEASE`.
"""

import dataclasses
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

import clarray as ca
from clarray.backends.opencl.compiler import tuning_file
from clarray.backends.opencl.kernels.gemm import gemm_choice
from clarray.backends.runtime import selection

# Compiled from text, so that the pickles hold no path.
FUNCTIONS = """
import math
import clarray as ca

RATE = 0.5

@ca.jit
def decay(x, steps=2):
    return x * RATE**steps

@ca.jit(static_argnames="power")
def raised(x, power):
    return ca.sum(x**power)

@ca.vectorize
def soft(x, floor=1.0):
    return math.sqrt(x) if x > floor else floor * RATE

@ca.vectorize(["f4(f4, f4)", "f8(f8, f8)"])
def hypotenuse(a, b):
    return math.sqrt(a * a + b * b)

@ca.vectorize(otypes=["int16"])
def halved(n):
    return n // 2
"""


def arrays():
    grid = np.arange(6).reshape(2, 3)
    found = {code: ca.asarray(grid.astype(code)) for code in "?bhilBHILefdFD"}
    x = found["f"]
    return found | {"fortran": ca.asfortranarray(x), "view": x[::-1, 1:], "scalar": x.sum(), "0-d": ca.asarray(x[1, 2])}


def generators():
    """Each with the next numbers that it gives."""
    found = {"Generator": ca.random.default_rng(1), "RandomState": ca.random.RandomState(2)}
    found["spawned"] = found["Generator"].spawn(2)[1]
    for each in found.values():
        each.random(5)
    stored = {name: pickle.dumps(each) for name, each in found.items()}
    return {name: (stored[name], ca.asnumpy(each.random(4))) for name, each in found.items()}


def public_names():
    """A pickle of each public function and class that has one."""
    found = {}
    for module in (ca, ca.linalg, ca.fft, ca.blas, ca.special, ca.emath, ca.lib.stride_tricks, ca.testing):
        for name, value in vars(module).items():
            if callable(value) and not name.startswith("_"):
                try:
                    found[f"{module.__name__}.{name}"] = pickle.dumps(value)
                except (pickle.PicklingError, AttributeError, TypeError):
                    continue
    return {name: stored for name, stored in found.items() if b"clarray" in stored}


def decorated():
    names = {"__name__": "stored"}
    exec(compile(FUNCTIONS, "<stored>", "exec"), names)
    return {name: names[name] for name in ("decay", "raised", "soft", "hypotenuse", "halved")}


def tuning_results():
    """The second candidate of each family of product kernels, on a device with the stated limits."""
    limits = {"local_memory": 48 << 10, "max_group": 1024, "vector_bytes": 32, "compute_capability": (9, 0)}
    names = {"name": "device", "platform": "platform", "driver": "driver", "kind": "gpu"}
    traits, dtype = dataclasses.replace(selection.backend_for(None).device.traits, **names, **limits), np.dtype("f4")
    with tempfile.TemporaryDirectory() as folder, ca.config(cache_dir=folder):
        for family in gemm_choice.FAMILIES:
            size = family.tuned_sizes[0]
            tuning_file.store(
                traits, family.entry_name(dtype, size), family.entry(family.candidates(traits, dtype, size)[1])
            )
        return tuning_file.path_for(traits).name, tuning_file.path_for(traits).read_bytes()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    # Functions are stored as bytecode, which only the same version of Python can read.
    (folder / f"decorated.{sys.implementation.cache_tag}.pickle").write_bytes(pickle.dumps(decorated()))
    for make in (arrays, generators, public_names):
        (folder / f"{make.__name__}.pickle").write_bytes(pickle.dumps(make()))
    name, content = tuning_results()
    (folder / name).write_bytes(content)
