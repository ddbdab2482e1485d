"""The traceback of bad input ends near the user's line."""

import traceback

import numpy as np
import pytest
from support import output_of

import clarray as ca

pytestmark = pytest.mark.usefixtures("interpreted")


def files_in_traceback_of(call):
    with pytest.raises((IndexError, TypeError, ValueError)) as caught:
        call(ca.ones((2, 3)))
    return [frame.filename for frame in traceback.extract_tb(caught.tb)]


@pytest.mark.parametrize(
    "mistake",
    [
        "a[5]",
        "a[[0, 7]]",
        "a.__setitem__(0, [1, 2])",
        "a + a.T",
        "a @ a",
        "a.reshape(4)",
        "a.sum(axis=3)",
        "a.astype('nonsense')",
        "ca.add(a, a.T)",
        "ca.add.reduce(a, 3)",
        "ca.concatenate([a, a.T])",
        "ca.zeros(-1)",
        "ca.linalg.solve(a.T @ a, a[0])",
        "ca.fft.fft(a, axis=3)",
        "ca.random.normal(0, -1)",
        "np.add(a, a.T)",
        "np.median(a, axis=3)",
    ],
)
def test_one_frame_follows_the_users(mistake):
    files = files_in_traceback_of(eval(f"lambda a: {mistake}", {"ca": ca, "np": np}))
    assert files[:-1] == [__file__, "<string>"]


def test_the_frames_of_the_users_own_function_stay():
    files = files_in_traceback_of(lambda a: ca.apply_along_axis(lambda line: line[9], 0, a))
    assert [file == __file__ for file in files] == [True, True, False, True, False]


def test_development_mode_keeps_every_frame():
    code = """
        import traceback, clarray
        try:
            clarray.ones(2).sum(axis=3)
        except ValueError as error:
            print(len(traceback.extract_tb(error.__traceback__)))
    """
    assert int(output_of(code, CLARRAY_DEVICE="numpy", PYTHONDEVMODE="1")) > 4
