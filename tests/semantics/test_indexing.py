"""Indexing with integer arrays and masks."""

import pickle

import numpy as np
import pytest
from support import DTYPES, assert_same, check, quick, sample

import clarray as ca


def random_key(rng, shape):
    """A mixture of everything that a key may hold. It need not be valid."""
    key, axis, common = [], 0, tuple(rng.integers(0 if rng.random() < 0.1 else 1, 4, rng.integers(1, 3)))
    while axis < len(shape) and rng.random() < 0.9:
        kind, extent = rng.integers(10), shape[axis]
        used = {0: 0, 1: 0, 2: rng.integers(2), 3: rng.integers(1, 3)}.get(kind, 1)
        reach = extent + (rng.random() < 0.05)
        choices = [
            None,
            bool(rng.random() < 0.8),
            ...,
            rng.random(shape[axis : axis + used]) < 0.5,
            int(rng.integers(-reach, reach)),
            np.array(rng.integers(-reach, reach)),
            slice(rng.integers(2), None, rng.choice([1, 2, -1])),
            rng.integers(-reach, reach, common[-1]).tolist(),
            rng.integers(-reach, reach, common),
            rng.integers(0, reach, (common[0], 1), dtype=np.uint16),
        ]
        key.append(choices[kind])
        axis += used
    return tuple(key)


def on_device(key):
    return tuple(ca.asarray(item) if isinstance(item, np.ndarray) else item for item in key)


@pytest.mark.parametrize("place", [tuple, on_device])
def test_random_keys_read_and_write_as_in_numpy(interpreted, rng, place):
    base = np.arange(4 * 3 * 6 * 5).reshape(4, 3, 6, 5)
    for _ in range(600):
        host, device = base.copy(), ca.asarray(base)
        look = [lambda a: a, lambda a: a[::-1, :, 1::2].T, lambda a: a.reshape(12, 30)][rng.integers(3)]
        key = random_key(rng, look(host).shape)
        try:
            expected = look(host)[key]
        except IndexError:
            with pytest.raises(IndexError):
                look(device)[place(key)]
            with pytest.raises(IndexError):
                look(device)[place(key)] = 0
            continue
        assert_same(look(device)[place(key)], expected, note=str(key))
        values = -rng.integers(1, 1000, expected.shape[rng.integers(expected.ndim + 1) :])
        for array, own in ((host, key), (device, place(key))):
            look(array)[own] = values
            look(array)[own] *= 3
        assert_same(device, host, note=str(key))


@pytest.mark.parametrize("dtype", quick(["bool", "float16", "float32", "int64", "complex128"], "int64"))
def test_gathers_and_scatters_of_each_size(families, budgets, rng, dtype):
    rows, columns = rng.integers(-300, 300, 500), rng.integers(-40, 40, 500)

    def body(xp, a, line, values):
        picked = [a[rows], a[:, columns[:30]], a[rows, columns], a[::-1].T[columns[:30]], line[rows * 30]]
        a[rows] = values
        a[rows[::-1], columns] = values[:, 0]
        a[:, columns[:40]] = values[:300]
        line[rows * 3] = values[:, 1]
        return [*picked, a, line]

    check(body, sample((300, 40), dtype), sample(9000, dtype, 1), sample((500, 40), dtype, 2))


def test_every_type_keeps_its_bits(interpreted):
    for dtype in DTYPES:
        check(lambda xp, a: a[[3, 1, 1]], sample(5, dtype))


def test_the_last_write_wins_among_many(families, budgets, rng):
    places, values = rng.integers(0, 7, 5000), np.arange(5000)
    a = ca.asarray(np.zeros(7, np.int64))
    a[ca.asarray(places)] = values
    assert a.tolist() == [values[places == place][-1] for place in range(7)]


@pytest.mark.parametrize("share", [0.0, 0.01, 0.6, 1.0])
def test_masks(families, budgets, rng, share):
    mask = rng.random(20_001) < share

    def body(xp, a):
        picked = a[mask]
        a[mask] = np.arange(mask.sum())
        return picked, a, xp.flatnonzero(mask)

    check(body, sample(mask.shape, "int64"))


@pytest.mark.thorough
def test_keys_of_high_rank(families, budgets, rng):
    first, second = rng.integers(0, 9, (5, 1)), rng.integers(0, 7, 6)

    def body(xp, a):
        picked = a[:, first, ::2, second]
        a[:, first, ::2, second] = picked[::-1]
        return picked, a

    check(body, sample((6, 9, 8, 7), "int64"))


def set_scalar(x, y, m):
    x[m] = 0


def update(x, y, m):
    x[m] -= 1


def from_another(x, y, m):
    x[m] = y[m] * 2 + x[m]


def mask_written_twice(x, y, m):
    x[y > 0] = -y[y > 0]


@pytest.mark.parametrize("write", [set_scalar, update, from_another, mask_written_twice])
def test_masked_updates_are_one_where(write):
    host = [sample((30, 20)), sample((30, 20), seed=1), sample((30, 20), "bool")]
    device = [ca.asarray(each) for each in host]
    write(*host)
    with ca.profile() as profile:
        write(*device)
        ca.evaluate(device[0])
    assert (profile.launches, profile.bytes_to_host) == (1, 0)
    assert_same(device[0], host[0])


def test_a_counted_selection_is_still_not_compacted(interpreted):
    x, mask = ca.asarray(sample((5, 4))), ca.asarray(sample((5, 4), "bool"))
    x[mask] = ca.exp(x[mask])
    assert "compact" not in str(ca.explain(x))
    assert "compact" in str(ca.explain(x[mask]))


@pytest.mark.parametrize("negate", [np.invert, np.logical_not])
def test_the_negation_of_a_counted_mask_needs_no_wait(negate):
    host = sample(50)
    x = ca.asarray(host)
    mask = x > 0.5
    assert len(x[mask]) == np.count_nonzero(host > 0.5)
    with ca.profile() as profile:
        rest = x[negate(mask)]
        assert len(rest) == np.count_nonzero(host <= 0.5)
    assert (profile.launches, profile.bytes_to_host) == (0, 0)
    assert_same(rest, host[host <= 0.5])


def test_jit_counts_the_negation_of_each_mask():
    host, rest = sample(50), ca.jit(lambda x, mask: x[~mask])
    x = ca.asarray(host)
    for limit in (0.5, 0.5, -0.5):
        len(x[mask := x > limit])
        assert_same(rest(x, mask), host[host <= limit])


def test_a_selection_is_an_array_before_it_is_counted(interpreted):
    def body(xp, x, counts):
        m = x > 0
        kept, changed, step = x[m], x[m], x.sum()
        alias = changed
        changed += step
        changed *= kept
        x[m] = -changed
        chain = x[m]
        for _ in range(600):
            chain = 1 - chain
        counts[counts > 0] = 2 ** counts[counts > 0]
        return kept, alias, x, chain, counts, x[m][1:], x[m] + x[~m][:1], pickle.loads(pickle.dumps(x[m]))

    check(body, sample((5, 4)), np.arange(-2, 3))
    counts = ca.arange(5)
    assert repr(counts[counts > 2]) == repr(counts[3:])
    with pytest.raises(TypeError, match="Cannot cast"):
        counts[counts > 2] /= 2


def test_reductions_of_selections(interpreted):
    def body(xp, a):
        rows, cells = a[:, 0, 0] > 0, a[0] > 0
        return (
            a[rows].sum(axis=0), a[rows].max(axis=(0, 2), keepdims=True), a[rows].sum(axis=1), a[a > 0].min(),
            (a[:, cells] * 3).sum(axis=1), (a[rows] + a[0]).sum(), (a[rows] + a[rows][::-1]).sum(axis=0),
            a[a[..., 0] > 0].prod(axis=0), a[a == 1].sum(), (a[rows] + a[:2, None]).sum(axis=0),
            a[0][xp.flatnonzero(rows[:2])].sum(axis=0),
        )  # fmt: skip

    check(body, sample((7, 3, 4), "int8"))


def test_the_mean_of_selected_rows_waits_once(budgets):
    host, labels = sample((300, 8)), np.arange(300) % 3
    x, mask = ca.asarray(host), ca.asarray(labels) == 1
    with ca.profile() as profile:
        mean = x[mask].mean(axis=0)
    assert profile.bytes_to_host == 8
    assert "compact" not in str(ca.explain(mean))
    assert_same(mean, host[labels == 1].mean(axis=0), ulps=8, scale=1)


def test_scatters_leave_values_that_are_held(families):
    def body(xp, a):
        states = []
        for step in range(4):
            earlier = a.copy() if step % 2 else a[:3] + 0
            a[[step, 5, 5]] = a[[5, 1, 2]]
            states.append(earlier)
            int(a[0])
        a[[2, 1, 0]] = a[:3]
        return [a, *states]

    check(body, sample(70_000, "int64"))


def test_masked_updates_keep_the_values_of_their_time(interpreted):
    def body(xp, x, y):
        m, rows = x > 0, y[:, 0] > 0
        old = y[m]
        y += 1
        x[m] = old * 2
        x[rows] += y[0]
        x[:, rows[:4]] = y[:, :1]
        y[m] = x[m] - x[m].mean()
        other = xp.asarray(np.asarray(m)[::-1])
        y[other] = x[m]
        return x, y

    check(body, sample((6, 4)), sample((6, 4), seed=1))


def test_indices_are_measured_once(rng):
    a, order = ca.asarray(sample(50, "int64")), ca.asarray(rng.permutation(50))
    a[order[:10]]
    with ca.profile() as profile:
        a[order[10:20]]
        a[order] = 0
        a[[1, 2]]
        a[ca.arange(50)[::2]]
        a[np.arange(50) < 7]
    assert (profile.launches, profile.bytes_to_host) == (0, 0)


def test_a_part_of_an_index_is_judged_by_itself(interpreted):
    index = ca.asarray([1, 2, 99])
    assert ca.arange(4)[index[:2]].tolist() == [1, 2]
    with pytest.raises(IndexError, match="index 99 is out of bounds for axis 0 with size 4"):
        ca.arange(4)[index[1:]]
    index[2] = -5
    with pytest.raises(IndexError, match="index -5 is"):
        ca.arange(4)[index]


def test_bounds_are_checked_on_the_device_at_the_call(budgets):
    a, index = ca.zeros((3, 4)), np.zeros(3000, np.int64)
    index[2500] = 4
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 1 with size 4"):
        a[0, ca.asarray(index)] = 1


@pytest.mark.parametrize(
    "key",
    [
        np.array([1.0]), [1.5], "a", 1.0, ([0, 1], [0, 1, 2]), np.ones(4, bool), (0, np.ones(3, bool)), ([0], [0], [0]),
        ([0], ..., ...), [-4], ([0], 4), np.ones((3, 4, 1), bool), {},
    ],
    ids=str,
)  # fmt: skip
def test_bad_keys_get_the_words_of_numpy(interpreted, key):
    with pytest.raises(IndexError) as expected:
        np.zeros((3, 4))[key]
    with pytest.raises(IndexError) as got:
        ca.zeros((3, 4))[key]
    assert str(got.value) == str(expected.value).strip()


def test_bad_writes(interpreted):
    a = ca.zeros((3, 4))
    with pytest.raises(ValueError, match=r"value array of shape \(3,\) could not be broadcast"):
        a[[0, 1]] = [1, 2, 3]
    with pytest.raises(ValueError, match="cannot assign 2 input values to the 12 output values"):
        a[a == 0] = [1, 2]
    with pytest.raises(ValueError, match="could not be broadcast"):
        a[a[:, 0] == 0] = [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        ca.broadcast_to(a, (2, 3, 4))[[0]] = 1


def test_a_computed_integer_selects_a_view_and_an_array_a_copy(interpreted):
    def body(xp, a):
        view, copy = a[a[:, 0].argmax()], a[xp.asarray(1)]
        view += 1
        copy += 1
        return a, copy

    check(body, sample((3, 4)))


def test_empty_arrays_and_no_dimensions(interpreted):
    check(lambda xp, a: (a[[]], a[:, [1]], a[a > 0], a[np.zeros(0, bool)]), np.zeros((0, 3)))

    def body(xp, a):
        a[a > 0] = 5
        a[a < 0] = 7
        return a, a[True], a[False]

    check(body, np.array(1.0))


def write_parts(xp, z):
    real, corner = z.real, z[1:, ::2].imag
    real[0] = np.inf
    corner *= 2
    z.T.imag[[0, 2]] = 7
    before = real + 0
    z[2] = 1j
    return z, real, corner, before


def test_real_and_imag_write_through(interpreted):
    check(write_parts, sample((3, 4), "complex64"))
    z = ca.asarray([1j])
    assert z.real.base is z
    with pytest.raises(ValueError, match="read-only"):
        ca.zeros(2).imag[0] = 1


def test_a_part_is_written_on_the_device(budgets):
    def body(xp, z):
        z.imag[...] = np.inf
        return z

    check(body, sample(2000, "complex64"))


def test_flat(interpreted):
    def body(xp, a):
        turned = a.T
        read = [turned.flat[5], turned.flat[2:9:3], turned.flat[[[1, 2], [3, -1]]], turned.flat.copy(), a.flat > 0]
        turned.flat[::2] = [1, 2, 3, 4]
        turned.flat[[1, 3, 5]] = [8, 9]
        a.flat[np.arange(12) > 8] = [6, 7]
        a.flat[0] = -1
        return [*read, a]

    check(body, sample((3, 4)))
    flat = ca.arange(6).reshape(2, 3).T.flat
    assert (len(flat), int(next(flat)), flat.index, flat.coords) == (6, 0, 1, (0, 1))
    assert [int(each) for each in flat] == [3, 1, 4, 2, 5]
    with pytest.raises(IndexError):
        flat[6]
    with pytest.raises(IndexError):
        flat[0, 0]


def test_indices_that_are_made_to_fit_need_no_wait():
    x, i = np.arange(7) * 2, np.array([-20, 3, 7, 50])
    table, index = ca.asarray(x), ca.asarray(i)
    with ca.profile() as profile:
        got = [table[index % 7], table[ca.clip(index, 0, 6)], ca.bincount(index % 7, minlength=7)]
    assert profile.launches == 0
    assert_same(got, [x[i % 7], x[i.clip(0, 6)], np.bincount(i % 7, minlength=7)])
    for outside in (index % 8, index % -30, ca.clip(index, 0, 7), ca.clip(index, -9, 6), ca.minimum(index, 6)):
        with pytest.raises(IndexError):
            table[outside]


@pytest.mark.parametrize("kind", [int, np.int64, ca.asarray])
def test_a_replay_checks_a_remainder_by_an_argument(kind):
    wrapped, table = ca.jit(lambda x, i, n: x[i % (n + 1)]), ca.arange(7)
    for n in (4, 4, 5):
        assert wrapped(table, ca.asarray([15]), kind(n)).tolist() == [15 % (n + 1)]
    with pytest.raises(IndexError):
        wrapped(table, ca.asarray([15]), kind(7))
