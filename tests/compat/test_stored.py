"""What each release has stored, as `store.py` wrote it, opens whole today."""

import dataclasses
import json
import pickle
import pkgutil
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import assert_same

import clarray as ca
from clarray.backends.opencl.compiler import tuning_file
from clarray.backends.opencl.kernels.gemm import gemm_choice

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/arrays.pickle"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def opened(release, name):
    return pickle.loads((release / f"{name}.pickle").read_bytes())


def test_arrays(release):
    arrays, grid = opened(release, "arrays"), np.arange(6).reshape(2, 3)
    for code in "?bhilBHILefdFD":
        assert_same(arrays[code], grid.astype(code))
    assert_same(arrays["fortran"], grid.astype("f"))
    assert arrays["fortran"].flags.f_contiguous
    assert_same(arrays["view"], grid.astype("f")[::-1, 1:])
    assert_same([arrays["scalar"], arrays["0-d"]], [np.float32(15), np.float32(5)])


def test_generators_go_on_where_they_were(release):
    for name, (stored, following) in opened(release, "generators").items():
        generator = pickle.loads(stored)
        assert type(generator).__name__ == name.replace("spawned", "Generator")
        assert_same(generator.random(4), following)


# Private helpers that `special` and `lib.stride_tricks` imported. The manual never showed them.
IMPORTED_HELPERS = {"Layout", "as_given", "c_strides", "checked_out", "mask_of", "node_of", "promoted", "run_on_host"}
IMPORTED_HELPERS |= {"shape_of", "write_result"}


def test_public_functions_are_the_same_objects(release):
    for name, stored in opened(release, "public_names").items():
        if name.rpartition(".")[2] in IMPORTED_HELPERS:
            continue
        loaded = pickle.loads(stored)
        # Where one function had two names, its pickle holds one of them.
        assert loaded is pkgutil.resolve_name(name) or loaded is getattr(ca, loaded.__name__), name


def test_decorated_functions(release):
    if not (release / f"decorated.{sys.implementation.cache_tag}.pickle").exists():
        pytest.skip("functions are stored as bytecode, and none was stored for this version of Python")
    functions, x = opened(release, f"decorated.{sys.implementation.cache_tag}"), np.float32([0.25, 4, 9])
    for _ in range(2):
        assert_same(functions["decay"](ca.asarray(x)), x / 4)
        assert_same(functions["raised"](ca.asarray(x), 2), (x**2).sum())
    assert np.array_equal(functions["soft"](x), [0.5, 2, 3])
    assert_same(functions["hypotenuse"](3 * x, 4 * x), 5 * x)
    assert_same(functions["halved"](ca.arange(5)), np.int16([0, 0, 1, 1, 2]))


def test_tuning_results_are_still_chosen(release, device, tmp_path):
    (stored,) = release.glob("*.json")
    content = json.loads(stored.read_text())
    limits = {"local_memory": 48 << 10, "max_group": 1024, "vector_bytes": 32, "compute_capability": (9, 0)}
    traits, dtype = (
        dataclasses.replace(device.traits, kind="gpu", vendor="", **content["device"], **limits),
        np.dtype("f4"),
    )
    with ca.config(cache_dir=tmp_path):
        tuning_file.path_for(traits).parent.mkdir()
        shutil.copy(stored, tuning_file.path_for(traits).parent)
        for family in gemm_choice.FAMILIES:
            size = family.tuned_sizes[0]
            chosen = family.tuned(traits, dtype, size)
            assert chosen._asdict() == content["results"][family.entry_name(dtype, size)]["parameters"]
            assert chosen != family.candidates(traits, dtype, size)[0]
