"""Functions that are compositions of others, beside NumPy.

The wide table runs on the interpreter, since it tests what is recorded. Each family also runs on the device.
"""

import warnings

import numpy as np
import pytest
from support import DTYPES, assert_same, check, is_since, quick, sample

import clarray as ca

GAPS = np.where(sample((4, 5), seed=7) > 0.5, np.nan, sample((4, 5), "float64"))
GAPS[2] = np.nan
INPUTS = {
    "s": np.array(2.5),
    "e": np.zeros((0, 3)),
    "v": sample(7),
    "w": sample(4, seed=1),
    "t": np.sort(sample(7, "float64", seed=2)),
    "m": sample((4, 5), seed=3),
    "q": sample((4, 4), seed=4),
    "c": sample((2, 3, 4), seed=5),
    "z": sample(7, "complex128"),
    "f": sample((4, 5), "float32"),
    "i": np.array([3, 0, 2, 2, 1, 0, 5]),
    "u": sample((3, 11), "uint8"),
    "b": sample(7, "bool"),
    "g": GAPS,
    "odd": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0]),
}

# Expressions in the names of NumPy and of INPUTS. Those that NumPy refuses must raise the same error.
CASES = """
concatenate([v, w, i]); concatenate((m, f), 1); concatenate([m, c, 3], None); concatenate(c); concatenate([e, c[0].T])
concatenate([f[0], 1.5], None); concatenate([v]); concatenate([e, e], 1); concatenate([i, b], dtype='f4')
concatenate([v, i], dtype='i8'); concatenate([v, i], dtype='i8', casting='unsafe'); concatenate([]); concatenate([s, s])
concatenate([v, m]); concatenate([m, q]); concatenate([v, v], 1); concatenate([v, w], out=zeros(11, 'f4'))
concatenate([v, w], out=zeros(3)); concatenate([v, w], out=zeros(11), dtype=float); concatenate(x for x in m)
stack([v, i]); stack([v, t, i, b, z], -1); stack([m, f], 1); stack([s, 1]); stack([v, w]); stack([]); stack([v, v], 2)
stack([e, e], -1); stack(c, 2); stack([v, t], out=zeros((2, 7))); array([s, 1, v[0]]); array([[s, 1], w[:2]], 'f4')
hstack([v, 1, w]); hstack([m, q]); vstack([v, t]); vstack([m, f[0]], dtype='f4'); dstack([v, t]); dstack([m, f])
column_stack([w, m]); column_stack([v, t, i]); column_stack([s, 1]); append(m, 1); append(f, 1.5); append(m, q, 1)
block([[m, q], [v[:2], v]]); block([v, 1, w]); block(s); block([[[v]], [[t]]]); block([[1, 2], [s, 4]]); block([c, c])
block([[m], [q]]); block([v, [w]]); block([]); block((v, w)); block([[q, zeros((4, 0))], [zeros((0, 4))]])
unstack(c, axis=1); unstack(v); unstack(s); split(m, 2); split(m, 2, 1); split(v, [2, 5, 9]); split(v, i[:2])
array_split(v, 3); array_split(w, 6); array_split(v, 0); array_split(m, [-2], -1); hsplit(q, 2); hsplit(w, 2)
vsplit(m, [1]); vsplit(v, 1); dsplit(c, 2); dsplit(m, 1); hsplit(s, 1); r_[v, 0, 1:4, w]; r_[0:1:5j]; r_[f[0], 1.5]
r_['0,2', v, t]; r_['1,2,0', v, t]; r_['-1', m, q]; r_[1, [2, 3]]; r_['0,3,1', v, t]; r_[v, '0']; r_['x', v]; c_[v, t]
c_[m, w]; c_[0:7, v]; c_[1, 2]; r_[:3, s]; insert(v, 2, 9); insert(v, -1, w); insert(m, 1, w, 1)
insert(m, [1], w[:, None], 1); insert(m, [1], w, 1); insert(v, [3, 1, 3, -1], w); insert(m, slice(0, 4, 2), 0, 0)
insert(v, 8, 0); insert(v, [0, 9], 0); insert(m, 3, 7); insert(v, [], []); insert(v, b, 0); insert(v, i, t)
insert(i, 7, 2.5); insert(v, 1.5, 0); insert(v, [[1]], 0); delete(v, 2); delete(m, -1, 1); delete(m, [0, 2, 2], 0)
delete(v, slice(1, None, 2)); delete(v, slice(5, 1, -1)); delete(v, b); delete(v, i); delete(v, []); delete(v, 7)
delete(v, [1, 7]); delete(m, 3); delete(w, b); delete(v, [1.5]); delete(v, slice(4, 2)); trim_zeros(r_[0, 0, i, 0])
trim_zeros(r_[0, i, 0], 'f'); trim_zeros(r_[0, i, 0], 'B'); trim_zeros(0 * v); trim_zeros(0 * v, 'b'); trim_zeros(v[:0])
trim_zeros(pad(m, 2)); trim_zeros(v, 'x'); tile(v, 2); tile(v, (2, 3)); tile(c, 2); tile(m, (2, 1, 0)); tile(s, 3)
tile(s, ()); tile(v, -1); tile(e, 2); repeat(m, 2); repeat(m, 3, 0); repeat(c, [2], -1); repeat(v, i)
repeat(m, [1, 0, 2, 3], 0); repeat(s, 2); repeat(v, 0); repeat(v, -1); repeat(v, i - 1); repeat(v, [1, 2]); repeat(v, t)
repeat(v, 0 * i); repeat(v, b); repeat(e, [], 0); roll(v, 2); roll(m, -3); roll(m, 7, 1); roll(c, (1, 2), (0, 2))
roll(m, 1, (0, 1)); roll(m, (1, 2), 0); roll(e, 1, 0); roll(s, 1); roll(v, 0); roll(v, 1, 1); roll(v, i[0])
roll(m, [[1]], 0); rollaxis(c, 2); rollaxis(c, 0, 3); rollaxis(c, 1, -1); rollaxis(c, 0, 4); rot90(m); rot90(m, 2)
rot90(c, -1, (2, 0)); rot90(m, 4); rot90(v); rot90(m, 1, (0, 0)); resize(v, (3, 6)); resize(m, 3); resize(e, 2)
resize(v, 0); resize(v, -1); pad(v, 2); pad(c, 2, constant_values=(1, 2)); pad(e, 1, constant_values=[5])
polyder(poly1d([1, 2, 3])).coeffs; pad(m, ((1, 2), (0, 3)), constant_values=((1, 2), (3, 4))); pad(m, [[1], [2]])
pad(i, (1, 0), constant_values=2.7); pad(m, 1, constant_values=s); pad(v, -1); pad(v, 1.5); pad(v, 1, 'x')
pad(v, 1, 'edge', stat_length=1); pad(e, 1); pad(s, 1); pad(e, 1, 'edge'); pad(e, ((0, 0), (1, 1)), 'wrap')
pad(m, [1, 2, 3]); pad(m, 1, 'empty').shape; pad(v, 1, 'maximum', stat_length=0)
pad(m, (2, 3), 'linear_ramp', end_values=(5, -4)); pad(m, 2, 'mean', stat_length=(2, 3)); pad(i, 2, 'mean')
pad(i, 3, 'linear_ramp'); pad(m, (9, 14), 'reflect', reflect_type='odd')
pad(m, (9, 14), 'symmetric', reflect_type='odd')
pad(m, 1, lambda line, widths, axis, options: line[:1].fill(options['k'] + axis), k=3); packbits(u); packbits(u > 99, 1)
packbits(u > 99, 0, 'little'); packbits(v); packbits(b[:0]); packbits(b, bitorder='x'); unpackbits(u); unpackbits(u, 0)
unpackbits(u, 1, 5, 'little'); unpackbits(u, 0, 30); unpackbits(u, 1, -3); unpackbits(i)
lib.stride_tricks.sliding_window_view(v, 3); lib.stride_tricks.sliding_window_view(m.T, (2, 3))
lib.stride_tricks.sliding_window_view(m[::-1], (2, 2), (1, 1)); lib.stride_tricks.sliding_window_view(v, 8)
lib.stride_tricks.sliding_window_view(m, 2); lib.stride_tricks.sliding_window_view(m.ravel(), 7); diag(v); diag(w, 2)
diag(b, -1); diag(m, 1); diag(c); diag(v[:0], 1); diagflat(m[:2], -1); tri(3); tri(3, 5, -1, int); tril(m); triu(m, 1)
tril(c, -1); triu(v); tril(m, 9); triu(m > 0, -2); tril(odd); tril(e); tril(s); vander(w); vander(i, 3, True)
vander(f[0], 2); vander(w, 0); vander(m); vander(z, 3); vander(w, 1); diag_indices(3); diag_indices_from(q)
diag_indices_from(m); tril_indices(4, -1, 3); triu_indices(4, 1); triu_indices(0); tril_indices_from(m)
triu_indices_from(m, 2); triu_indices_from(c); mask_indices(3, triu, 1); indices((2, 3)); indices((2, 3), 'f4', True)
indices(()); indices((0, 2)); fromfunction(lambda x, y: x - 2 * y, (2, 3)); meshgrid(v, i)
meshgrid(v, w, m, indexing='ij'); meshgrid(v, w, sparse=True); meshgrid(v); meshgrid(); meshgrid(v, indexing='x')
meshgrid(v, w, 1, copy=False); mgrid[0:3]; mgrid[:1:5j]; mgrid[0:2, 1:2:0.25]; mgrid[:2, -1:1:3j, 1:2:1j]
ogrid[0:2, 5:0:-2]; logspace(0, 2, 5); logspace(w, 2, 3, False, 2, axis=1); logspace(0, 1, 3, base=[2, 3])
logspace(0, 3, 4, dtype=int); geomspace(1, 1000, 4); geomspace(-1, -8, 4, False); geomspace(1j, 9, 3); geomspace(0, 1)
geomspace(abs(w), 5, 3, axis=-1); geomspace(1, 2, 1); geomspace(1, 2, 0); geomspace(1, 5, 3, dtype='f4')
geomspace(abs(f[0]), abs(f[1]), 3); cross(c[..., :3], v[:3]); cross(c, c[::-1], axis=1); cross(m[:3], i[:3], 0, axisc=0)
cross(v, t); cross(s, v); cross(u[:, :3], i[:3])
[window(n) for window in (hanning, hamming, blackman, bartlett) for n in (-1, 0, 1, 2, 9)]
[kaiser(n, 14) for n in (0, 1, 8)]; diff(v); diff(m, 2, 0); diff(b); diff(u); diff(v, 0); diff(w, 9); diff(v, -1)
diff(s); diff(m, prepend=0, append=q); diff(f, prepend=1.5); ediff1d(m); ediff1d(v, [1, 2], 0); ediff1d(i, 1.5)
ediff1d(s); gradient(v); gradient(m); gradient(f, 0.5); gradient(m, 2, t[:5]); gradient(i, t, edge_order=2)
gradient(c, axis=(2, 0)); gradient(z, 0.1, edge_order=2); gradient(v, i.cumsum() + arange(7)); gradient(w[:2])
gradient(w[:1]); gradient(v, w); gradient(m, 1, 2, 3); gradient(v, edge_order=3); gradient(m, t[:4], axis=0)
gradient(u, u[0, 0]); gradient(w[:2], t[:2]); trapezoid(v); trapezoid(v, t); trapezoid(m, w, axis=0); trapezoid(m, f)
trapezoid(f, dx=0.1); trapezoid(i); trapezoid(v[:1]); interp(m, t, v); interp(t, t, i); interp(0.1, t, v)
interp(3 * v, t, z, -1, 2j); interp(odd, t, v); interp(v, t, v, period=1.5); interp(v, [0], [2], 1, 3); interp(v, t, w)
interp(v, [], []); interp(m, m, m); interp(z, t, v); interp(v, t, v, period=0)
interp([0.5, 1, 1.5, 2.5], [0, 1, 2, 3], [1, inf, inf, 2]); interp([0, 1, 2], [0, 1, 1, 2], [0, 1, 5, 6])
convolve(v, w); convolve(s, v); convolve(v, []); convolve(m, v); convolve(v, w, 'x'); convolve(b, b)
convolve(i, [1, 2]); convolve(v, [1, inf, 2]); correlate(v, w); correlate(z, z, 'full'); unwrap(9 * v)
unwrap(9 * m, axis=0); unwrap(3 * i, period=4); unwrap(3 * i, period=5); unwrap(9 * f, 5); unwrap(v[:1]); sinc(v)
sinc(i); sinc(f); sinc(0); sinc(z); i0(9 * m); i0(i); i0(f); i0(z); angle(z); angle(z, True); angle(v); angle(i)
angle(f); polyval(w, m); polyval([1, 2], f); polyval(i, 2); polyval([], v); polyval(m, 2.0); polyval(poly1d([1, 2]), v)
poly1d(w)(v); polyadd(v, w); polysub(w, i); polyadd(1, w); polymul(v, w); polymul([0, 0, 1], i); polymul([0], w)
polydiv(v, w); polydiv(w, v); polydiv([1, 3, 2], [1, 1]); polyder(v); polyder(i, 2); polyder(w, 5); polyder(w, -1)
polyint(w); polyint(i, 2, [1, 2]); polyint(w, 2, 3); polyint(w, 3, [1, 2]); polyint(w, 0); poly(w); poly(i)
poly([1j, -1j]); poly(z); poly([]); poly(m); polyder(poly1d(w)).coeffs; poly1d(w).deriv()(v)
polyval(w, poly1d([1, 2])).coeffs; polyfit(t, v, 2); polyfit(w, m, 1, w=abs(w)); polyfit(t, v, 1, cov=True)
polyfit(w, m, 1, cov='unscaled'); polyfit(t, w, 1); polyfit(t, v, 1, full=True); polyfit(i, v, -1)
polyfit(w, w, 3, cov=True); polyfit(w, m, 1, cov=True); isclose(v, v + 1e-7 * t); isclose(odd, odd[:, None])
isclose(odd, odd, equal_nan=True); isclose(u, u[0], 0.5); isclose(1, 1.0); isclose(f, 0.1, atol=abs(m))
isclose(z, z + 1e-9j); isclose(b, b); isclose(v, w); allclose(v, v + 1e-9); allclose(v, t); allclose(e, e)
array_equal(v, v); array_equal(v, w); array_equal(odd, odd); array_equal(odd, odd, True); array_equal(i, list(range(7)))
array_equal(v, None); array_equiv(v, [v, v]); array_equiv(v, w); array_equiv(v, t); isreal(z * b); isreal(v)
iscomplex(z * b); iscomplex(1); isrealobj(z); iscomplexobj(z); iscomplexobj([1, z[0]]); iscomplexobj(1); isposinf(odd)
isneginf(odd); isposinf(i); isneginf(z); isposinf(odd, zeros(6)); fix(3 * v); fix(i); nan_to_num(odd)
nan_to_num(odd.astype('f4'), nan=1, posinf=2, neginf=3); nan_to_num(i); nan_to_num(nan); nan_to_num(odd.astype('c8'))
real_if_close(z); real_if_close(v + 1e-15j); real_if_close(z, 0.9); real_if_close(v); asarray_chkfinite(odd)
asarray_chkfinite(v); piecewise(v, [v < 0, v > 1], [-1, lambda x: x * x, 5])
piecewise(v, v < 0, [lambda x, k: k * x], 3); piecewise(v, [b], [1, 2, 3]); piecewise(s, [s < 0, s > 0], [1, negative])
piecewise(i, [b], [2.5]); piecewise(s, True, [4]); apply_along_axis(sum, 1, c); apply_along_axis(diag, 1, c)
apply_along_axis(lambda x, k: x[:k], 0, m, 2); apply_along_axis(sum, 1, e); apply_along_axis(lambda x: 1, 0, v)
apply_over_axes(sum, c, [0, -1]); apply_over_axes(lambda x, axis: x.sum(), c, 0); shares_memory(v, v[2:])
shares_memory(v[::2], v[1::2]); may_share_memory(v[::2], v[1::2]); may_share_memory(v[:2], v[2:])
shares_memory(v, v.copy()); shares_memory(m.T, m[::-1]); shares_memory(m[:, :2], m[:, 2:])
shares_memory(z.real, z.imag); shares_memory(z.real, z); shares_memory(v, [1]); shares_memory(z[3:].imag, z[:3])
shares_memory(z[3:].imag, z[3:4]); nansum(g); nanprod(g, 1); nansum(i); nancumsum(g, 0); nancumprod(g); nanmin(g, 1)
nanmax(g, keepdims=True); nanmin(e); nanmax(i); nanmax(g, 1, initial=0, where=m > 0); nanargmin(g, 0); nanargmax(g)
nanargmax(g, 1); nanargmin(i); nanargmin(e); nanmean(g, 1); nanmean(i); nanmean(g, dtype=int)
nanmean(g, 0, where=m > 0); nanmean(g.astype('f4'), (0, 1), keepdims=True); nanvar(g, 1); nanvar(g, 0, ddof=3)
nanstd(g, 0, ddof=1); nanstd(i); nanvar(g * 1j); nanstd(g, 0, out=zeros(5)); nanvar(g, correction=1); average(m)
average(m, 0, w); average(m, weights=f, returned=True); average(i, weights=i)
average(m, 1, returned=True, keepdims=True); average(c, (2, 0), m[:, :2]); average(m, weights=w); average(m, 1, w)
average(v, weights=0 * v); average(m, 0, w, True); cov(m); cov(v); cov(v, t); cov(m, rowvar=False); cov(m, f, bias=True)
cov(f, dtype='f4'); cov(z, v); cov(c); cov(m, ddof=1.5); cov(e); cov(v, t, fweights=i)
cov(v, t, aweights=abs(t), ddof=0); cov(v, t, fweights=i, aweights=abs(t)); cov(v, fweights=t); cov(v, aweights=t)
cov(v, aweights=w); cov(m[:, :1]); cov(m, w, False); cov(v, t, False); corrcoef(m); corrcoef(v); corrcoef(z, t)
corrcoef(f, rowvar=False, dtype='f4'); clip(v, 0, 1, dtype='f4'); clip(v, 0, 1, min=0); clip(v, 0, None, dtype='f4')
clip(v, 0, 1, out=t.copy(), where=b); clip(9 * v, 0, 5, out=i.copy(), casting='unsafe'); diagonal(c, -1, 2, 0)
matmul(c, q, axes=[(1, 2), (1, 0), (2, 0)]); matmul(q, m, order='F').flags.f_contiguous * s; matmul(q, w, subok=True)
diagonal(m, 9); diagonal(m, 0, 1, 1); squeeze(m, 0); squeeze(c[:1, :1], 1)
"""


def listed(text):
    return [case for line in text.strip().splitlines() for case in line.split("; ")]


PAD_MODES = ["edge", "wrap", "reflect", "symmetric", "linear_ramp", "maximum", "minimum", "mean", "median"]
CHANGED_IN_2_2 = listed("insert(v, b, 0); trim_zeros(pad(m, 2)); trim_zeros(v, 'x')")
EXPRESSIONS = [
    *listed(CASES),
    *(f"pad({name}, {width}, {mode!r})" for mode in PAD_MODES for name in ("c", "m[:1]") for width in (1, (11, 0), 8)),
    *(
        f"[{name}(z[:j], v[:k] * z[-k:], {mode!r}) for j in range(1, 6) for k in range(1, 6)]"
        for name in ("convolve", "correlate")
        for mode in ("full", "same", "valid")
    ),
]
OF_ANY_TYPE = """
gradient(x, x[0, 0] + 1, edge_order=2); unwrap(x.astype(result_type(x, 'i1')))
interp(x, arange(5), x[0]); corrcoef(x); pad(x, 1, 'mean')
concatenate([x, x]); stack([x, x], -1); tile(x, 2); repeat(x, 2); roll(x, 1); pad(x, 2); pad(x, 2, 'reflect')
diag(x[0]); tril(x); vander(x[0], 3); diff(x); trapezoid(x); convolve(x[0], x[1]); isclose(x, x[0]); nan_to_num(x)
nansum(x); nanmean(x); nanstd(x); nanmax(x); average(x, 1, arange(5)); cov(x); sinc(x); angle(x); polyval(x[0], x)
insert(x, 1, 1); r_[x, x]
"""


def names(xp, inputs):
    """A library's own names, and the inputs as new arrays of it."""
    return {**vars(xp), **{name: xp.array(value) for name, value in inputs.items()}}


def compare(got, expected, note):
    if isinstance(expected, tuple | list):
        assert type(got) is type(expected), note
        for one, other in zip(got, expected, strict=True):
            compare(one, other, note)
    elif isinstance(got, ca.Array) or isinstance(expected, np.ndarray):
        assert_same(ca.asarray(got), expected, ulps=200, scale=1, note=note)
    else:
        assert got == expected, note


def run_both(expression, inputs):
    with warnings.catch_warnings():
        for category in (RuntimeWarning, DeprecationWarning):
            warnings.simplefilter("ignore", category)
        try:
            expected = eval(expression, names(np, inputs))
        except Exception as error:
            with pytest.raises(next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")):
                eval(expression, names(ca, inputs))
        else:
            compare(eval(expression, names(ca, inputs)), expected, expression)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_types_and_errors_are_numpys(interpreted, expression):
    if expression in CHANGED_IN_2_2 and not is_since(np, "2.2.0"):
        pytest.skip("clarray follows a later NumPy here")
    run_both(expression, INPUTS)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type(interpreted, dtype):
    for expression in listed(OF_ANY_TYPE):
        run_both(expression, {"x": abs(3 * INPUTS["m"]).astype(dtype)})


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint64"])
def test_unwrap_takes_steps_that_the_type_cannot_hold(interpreted, dtype):
    x = np.array([120, 1, 0, 127, -120 if dtype == "int8" else 3], dtype)
    assert_same(ca.unwrap(ca.asarray(x)), np.unwrap(x.astype(float)), ulps=64)


LARGE = {
    "v": sample(3000),
    "t": np.sort(sample(3000, seed=1)),
    "m": sample((50, 60), seed=2),
    "g": np.where(sample((50, 60), seed=3) > 1, np.nan, sample((50, 60))),
    "i": sample(3000, "uint8") % 4,
}
ON_THE_DEVICE = """
convolve(v, t[:9]); tril(m, 3); gradient(m, 0.5, axis=1); nanmax(g, 0); polyval([1, 2, 3], m); i0(12 * v)
tile(m, (2, 1)); diag(v[:60], 1); insert(m, 3, 0, 1); delete(v, i); repeat(v, i); packbits(i); unpackbits(i)
meshgrid(v[:50], t[:60]); mgrid[0:50, 0:1:60j]; geomspace(1, 9, 3000); cross(m.reshape(-1, 3), v[:3]); kaiser(3000, 5)
diff(m, 2); trapezoid(v, t); interp(v, t, t * t); correlate(v, t[:300], 'same'); unwrap(arange(3000) % 6.25)
polyfit(t, v, 2); isclose(m, m[0], 0.5); nan_to_num(g); piecewise(v, [v > 0], [square, 1]); nanstd(g, 1)
nanargmin(g, 0); average(m, 0, t[-50:]); corrcoef(m); triu_indices(60)
lib.stride_tricks.sliding_window_view(m, (3, 3)).max((2, 3)); i0((9 * v).astype('f4')); i0(v.astype('f2'))
trim_zeros(i)
"""


@pytest.mark.parametrize("expression", quick(listed(ON_THE_DEVICE), *listed(ON_THE_DEVICE)[:7]))
def test_on_the_device(budgets, expression):
    run_both(expression, LARGE)


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("shape", [(4, 4), (3, 5), (10, 3), (8, 3), (3, 3, 3), (4, 1)])
@pytest.mark.parametrize("values", [7, [1, 2]])
def test_fill_diagonal(interpreted, shape, wrap, values):
    def body(xp, a):
        xp.fill_diagonal(a[::-1], values, wrap)
        return a

    check(body, sample(shape))


def test_nan_to_num_in_place(interpreted):
    check(lambda xp, a: (xp.nan_to_num(a[1:], copy=False), a), INPUTS["odd"])


def test_windows_are_a_read_only_view(interpreted):
    a = ca.zeros(4)
    windows = ca.lib.stride_tricks.sliding_window_view(a, 3)
    a[2] = 1
    assert windows.tolist() == [[0, 0, 1], [0, 1, 0]]
    with pytest.raises(ValueError, match="read-only"):
        windows[0, 0] = 1


def test_recording_computes_nothing():
    inputs = names(ca, LARGE)
    lazy = "convolve(v, t); gradient(m); interp(v, t, v); nanvar(g); cov(m); pad(m, 2, 'mean'); unwrap(v); vander(v, 3)"
    with ca.profile() as p:
        for expression in listed(lazy):
            eval(expression, inputs)
    assert (p.launches, p.bytes_to_host) == (0, 0)


def test_cross_of_plane_vectors_is_deprecated_but_works(interpreted):
    """NumPy 2.5 has dropped it."""
    with pytest.warns(DeprecationWarning, match="2-dimensional"):
        results = [ca.cross([1, 2], [3, 5]), ca.cross([1, 2], [3, 5, 7]), ca.cross([3, 5, 7], [1, 2])]
    assert [each.tolist() for each in results] == [-1, [14, -7, -1], [-14, 7, 1]]
