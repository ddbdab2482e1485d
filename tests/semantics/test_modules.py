"""The small public modules: what they list, `polynomial` and `lib`."""

import importlib
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, assert_same, sample

import clarray as ca

pytestmark = [pytest.mark.usefixtures("interpreted"), pytest.mark.filterwarnings("error")]

MODULES = ["dropin", "emath", "lib.stride_tricks", "polynomial", "polynomial.legendre", "random", "special", "testing"]


@pytest.mark.parametrize("name", MODULES)
def test_a_module_lists_its_public_names_and_no_imports(name):
    module = importlib.import_module(f"clarray.{name}")
    listed, public = ({each for each in names if each[0] != "_"} for names in (dir(module), module.__all__))
    assert listed == public


@pytest.mark.parametrize("name", ["Polynomial", "Chebyshev", "Legendre", "Laguerre", "Hermite", "HermiteE"])
def test_series_are_evaluated_on_the_device_and_fitted_with_a_warning(name):
    x, y = sample(20), sample(20, seed=1)
    theirs = getattr(np.polynomial, name).fit(x, y, 3)
    with pytest.warns(ca.HostFallbackWarning, match=f"{name}.fit"):
        ours = getattr(ca.polynomial, name).fit(ca.asarray(x), ca.asarray(y), 3)
    assert_same(ours(ca.asarray(x)), theirs(x), ulps=8, scale=1)
    assert_same(ours.deriv()(ca.asarray(x)), theirs.deriv()(x), ulps=8, scale=1)
    assert ours(0.5) == theirs(0.5)
    assert ours + theirs == 2 * theirs == pickle.loads(pickle.dumps(2 * ours))


def test_a_family_has_the_same_class():
    assert ca.polynomial.chebyshev.Chebyshev is ca.polynomial.Chebyshev


def test_as_strided_shows_numpys_elements_or_refuses_to_leave_the_array(rng):
    host = np.arange(60.0).reshape(3, 4, 5)
    array, refused = ca.asarray(host), 0
    for _ in range(300):
        shape, steps = rng.integers(1, 5, 3).tolist(), rng.integers(-8, 12, 3)
        places = 26 + np.tensordot(steps, np.indices(shape), 1)
        if places.min() >= 0 and places.max() < 60:
            assert_same(ca.lib.stride_tricks.as_strided(array[1, 1, 1:], shape, 8 * steps), host.ravel()[places])
        else:
            refused += 1
            with pytest.raises(ValueError, match="outside"):
                ca.lib.stride_tricks.as_strided(array[1, 1, 1:], shape, 8 * steps)
    assert 0 < refused < 250
    with pytest.raises(ValueError, match="multiples"):
        ca.lib.stride_tricks.as_strided(array, (2,), (4,))


def test_a_clone_without_symbolic_links_can_be_imported(tmp_path):
    skipped = shutil.ignore_patterns("ops", "backends", "__pycache__")
    for name in ("clarray", "ops", "backends"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=skipped)
    for name in ("ops", "backends"):
        (tmp_path / "clarray" / name).write_text(f"../{name}")
    code = "import clarray.ops as ops, clarray.backends as backends; print(ops.__file__); print(backends.__file__)"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    assert found == [str(tmp_path / name / "__init__.py") for name in ("ops", "backends")]
