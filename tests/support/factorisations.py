"""Where the factorisations are tested. Every type on every family and budget would compile too many kernels."""

import pytest
from support import assert_same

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
