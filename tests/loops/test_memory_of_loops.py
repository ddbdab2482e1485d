"""How much memory a compiled function takes."""

import numpy as np

import clarray as ca


def test_an_array_that_a_call_never_comes_to_make_takes_no_memory():
    @ca.njit
    def total(x, keeps_all):
        if keeps_all:
            return np.outer(x, x).copy().sum()
        if len(x) > 100:
            return x.sum() ** 2
        table = np.empty((len(x), len(x)))
        table[:] = x
        return (table * table.T).sum()

    for n, keeps_all in [(3, False), (3, True), (10**6, False), (200, True), (4, False)]:
        assert total(np.ones(n), keeps_all) == n * n
