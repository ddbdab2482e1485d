"""Libraries that keep clarray's arrays on the device."""

import numpy as np
import pytest
from support import sample

import clarray as ca

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.parametrize(
    "call",
    [
        lambda einops, x: einops.rearrange(x, "a (b c) d -> (c a) d b", c=2),
        lambda einops, x: einops.rearrange([x, x + 1], "n a b c -> a (n b) c"),
        lambda einops, x: einops.reduce(x, "a (b 2) c -> c b", "mean"),
        lambda einops, x: einops.reduce(x, "a ... -> a", "max"),
        lambda einops, x: einops.repeat(x, "a b c -> a (b 2) n c", n=3),
        lambda einops, x: einops.einsum(x, x, "a b one, a b other -> one other"),
        lambda einops, x: einops.unpack(*einops.pack([x, x[:, 0]], "a * c"), "a * c")[1],
    ],
)
def test_einops(call):
    einops, values = pytest.importorskip("einops"), sample((3, 4, 5), "float64")
    array = ca.asarray(values)
    with ca.profile() as profile:
        result = call(einops, array)
    assert (type(result), profile.bytes_to_host) == (ca.Array, 0)
    np.testing.assert_allclose(result, call(einops, values), rtol=1e-13)


def written(xarray, data):
    data[{"t": xarray.DataArray([0, 2], dims="n"), "x": xarray.DataArray([3, 1], dims="n")}] = 7
    data.loc[{"t": [10, 30], "y": [0.5, 1.0]}] = 8
    return data


@pytest.mark.parametrize(
    "call",
    [
        lambda xarray, data: data.idxmax("t"),
        lambda xarray, data: data.idxmin("y"),
        lambda xarray, data: data.isel(x=0).idxmax("t"),
        lambda xarray, data: data.isel(x=1, y=1).idxmax(),
        lambda xarray, data: data.fillna(0).max("y").isel(t=data.fillna(0).max("y").argmax("t")),
        lambda xarray, data: data.sel(t=[30, 10], y=[1.0, 0.0]).mean("x"),
        lambda xarray, data: data.sel(t=20).transpose() - data.mean("t"),
        lambda xarray, data: data.sortby("t", ascending=False),
        written,
    ],
)
def test_xarray(call):
    xarray, values = pytest.importorskip("xarray"), sample((3, 4, 5))
    values[:, 0, 0] = values[1, 2, 3] = np.nan
    labels = {"dims": ("t", "x", "y"), "coords": {"t": [10, 20, 30], "y": np.arange(5) / 2}}
    ours, theirs = (call(xarray, xarray.DataArray(each, **labels)) for each in (ca.asarray(values), values))
    assert isinstance(ours.data, ca.Array)
    xarray.testing.assert_allclose(ours.as_numpy(), theirs, rtol=1e-13)


def test_xarray_finds_the_date_of_a_maximum():
    xarray, values, dates = pytest.importorskip("xarray"), sample((3, 4, 5)), np.arange(3).astype("M8[s]")
    ours, theirs = (xarray.DataArray(each, {"t": dates}, ("t", "x", "y")) for each in (ca.asarray(values), values))
    with ca.config(fallback="allow"):
        xarray.testing.assert_equal(ours.idxmax("t"), theirs.idxmax("t"))
