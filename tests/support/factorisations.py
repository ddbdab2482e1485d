"""Where the factorisations are tested. Every type on every family and budget would compile too many kernels."""

import pytest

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
