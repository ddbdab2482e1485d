import itertools

import numpy as np
from support import check, sample


def test_a_long_convolution_treats_its_ends_apart(interpreted, monkeypatch):
    monkeypatch.setattr("clarray._numpy.signals._LONG_SIGNAL", 0)
    signal = np.rint(9 * sample(30)) + 0.5
    for name, mode, count in itertools.product(["convolve", "correlate"], ["full", "same", "valid"], range(1, 8)):
        for taps in (signal[:count], np.append(signal[: count - 1], np.inf)):
            check(lambda xp, a, v, f=name, m=mode: [getattr(xp, f)(a, v, m), getattr(xp, f)(v, a, m)], signal, taps)
