"""Where the factorisations are tested. Every type on every family and budget would compile too many kernels."""

import pytest
import scipy.linalg
from support import assert_same, scaled_residual

import clarray as ca

_QUICK = [("native", "roomy", "float64"), ("native", "tiny", "float64"), ("portable", "roomy", "float64")]
_THOROUGH = [
    ("native", "roomy", "float32"),
    ("native", "tiny", "complex128"),
    ("portable", "roomy", "float32"),
    ("portable", "roomy", "complex64"),
    ("portable", "tiny", "float64"),
]

settings = pytest.mark.parametrize(
    ("families", "budgets", "dtype"),
    [*_QUICK, *(pytest.param(*each, marks=pytest.mark.thorough) for each in _THOROUGH)],
    indirect=["families", "budgets"],
)


def assert_within_condition(got, expected, condition):
    """Two stable methods each lose about `condition` roundings of the largest entry, and a few on their way."""
    assert_same(got, expected, ulps=condition + 4, scale=abs(expected).max(initial=0))


def assert_as_stable_as_lapack(a, x, b):
    """The residual is within a small factor of LAPACK's in the same type, or of one rounding of each product."""
    x = ca.asnumpy(x)
    lapacks = scipy.linalg.lu_solve(scipy.linalg.lu_factor(a.astype(x.dtype)), b.astype(x.dtype))
    allowed = 4 * max(scaled_residual(a, lapacks, b), 1 / len(a))
    assert scaled_residual(a, x, b) < min(allowed, 1), a.shape
