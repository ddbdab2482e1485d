"""The tests' own measures must be able to fail."""

import numpy as np
import pytest
from support import INEXACT, sample, scaled_residual


@pytest.mark.parametrize("dtype", INEXACT)
def test_the_scaled_residual_passes_only_solutions(dtype):
    a, b, limits = sample((20, 20), dtype), sample(20, dtype, 1), np.finfo(dtype)
    x, large = np.linalg.solve(a, b), 2.0 ** (limits.maxexp * 3 // 4)
    for a_scale, x_scale in ((1, 1), (large, 1), (1, large), (1 / large, 1), (large, 1 / large)):
        system, right = a * a_scale, b * (a_scale * x_scale)
        assert scaled_residual(system, x * x_scale, right) < 1
        assert scaled_residual(system, (x + 1000 * limits.eps * abs(x).max()) * x_scale, right) > 1
    for garbage in (1e20, limits.max, limits.smallest_normal, 0, np.inf, np.nan):
        assert scaled_residual(a, np.full_like(x, garbage), b) > 1
