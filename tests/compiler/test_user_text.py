"""No name or text of the user's becomes kernel source."""

import numpy as np
import pytest
from support import assert_same, sample

import clarray as ca

MARK = "zebra"
TEXT = f'{MARK} */ }} "\n#error {{0}}'


def zebra_helper(kernel, double=2):
    return kernel * double


def zebra(zebra_x, größe):
    """zebra */"""
    local = zebra_x  # a keyword of OpenCL C
    for zebra_step in range(2):
        local = zebra_helper(local) + größe * zebra_step
    return local


@pytest.fixture
def sources(device, monkeypatch):
    """Of the kernels that are built from now on."""
    build, seen = device.build, []
    monkeypatch.setattr(device, "build", lambda *arguments: seen.append(str(arguments)) or build(*arguments))
    return seen


def test_names_stay_out_of_kernels(sources, monkeypatch):
    for function in (zebra, zebra_helper):
        for attribute in ("__name__", "__qualname__"):
            monkeypatch.setattr(function, attribute, TEXT)
    compiled = ca.vectorize(zebra)

    @ca.jit
    def zebra_program(zebra_array, zebra_label):
        return compiled(zebra_array, größe=zebra_array).astype(np.dtype("f4", metadata={MARK: TEXT}))

    x = sample(9)
    assert_same(zebra_program(ca.asarray(x), TEXT), zebra(x, x).astype("f4"), ulps=2)
    assert sources
    assert not [each for each in sources if MARK in each or "größe" in each]


def test_a_number_is_not_trusted_to_print_itself(sources):
    class Sly(float):
        def __repr__(self):
            return TEXT

        __str__ = hex = __repr__

        def __format__(self, _):
            return TEXT

    factor, x = Sly(2.75), sample(9)
    with pytest.raises(TypeError, match="Sly"):
        ca.vectorize("f8(f8)")(lambda x: x * factor)(x)
    assert_same(ca.asarray(x)[::-2] * factor - factor / x[::2], x[::-2] * 2.75 - 2.75 / x[::2], ulps=4, scale=1)
    assert sources
    assert not [each for each in sources if MARK in each]


@pytest.mark.parametrize(
    "use",
    [
        lambda x: ca.einsum(TEXT, x),
        lambda x: x.astype(TEXT),
        lambda x: x + TEXT,
        lambda x: ca.sort(x, kind=TEXT),
        lambda x: ca.searchsorted(x, x, side=TEXT),
        lambda x: ca.take(x, [0], mode=TEXT),
        lambda x: ca.pad(x, 1, mode=TEXT),
        lambda x: ca.fft.fft(x, norm=TEXT),
        lambda x: ca.linalg.norm(x, TEXT),
        lambda x: ca.vectorize(lambda x: x + TEXT)(x),
        lambda x: ca.vectorize([TEXT])(zebra_helper)(x),
    ],
)
def test_text_is_refused_before_anything_is_built(sources, use):
    with pytest.raises((TypeError, ValueError)):
        ca.evaluate(use(ca.asarray(sample(9))))
    assert sources == []
