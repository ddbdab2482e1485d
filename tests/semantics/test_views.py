import itertools

import numpy as np
import pytest
from support import assert_same, check, sample

import clarray as ca
from clarray.ops.ir import graph, layout
from clarray.ops.ir.node import DATA, Node

pytestmark = pytest.mark.usefixtures("budgets")

VIEWS = {
    "slices": lambda xp, x: x[3:-2, ::-2, 1::3],
    "integers": lambda xp, x: x[-1, :, 2],
    "new axes": lambda xp, x: x[None, ..., None, 4],
    "transpose": lambda xp, x: x.transpose(2, 0, 1)[1:],
    "split": lambda xp, x: x.reshape(4, 3, 20, 18)[1:, 2],
    "merge": lambda xp, x: x.reshape(-1)[7:4000:3],
    "merge of a slice": lambda xp, x: x[2:5].reshape(30, 36).T,
    "across axes": lambda xp, x: x.reshape(80, 54)[5:70, 3:],
    "fortran": lambda xp, x: x.T.reshape(18, 240, order="F")[:, 5:],
    "moved": lambda xp, x: xp.flip(xp.moveaxis(x, 0, -1), 1).swapaxes(0, 1),
    "squeezed": lambda xp, x: xp.expand_dims(x[:, 1:2], 0).squeeze(),
    "empty": lambda xp, x: x[5:2],
    "one element": lambda xp, x: x[1, 2, 3, ...],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_read_and_write_through(view):
    def body(xp, x):
        part = view(xp, x)
        before = part + 1
        part *= 2
        x += 1
        return before, part, x

    check(body, sample((12, 20, 18)))


def test_a_reshape_that_must_copy_is_independent():
    def body(xp, x):
        flat, kept = x.T.reshape(-1), x.copy()
        flat[:] = 0
        x[0] = 1
        return flat, kept, x, x[:, ::2].ravel(), x.flatten("F")

    check(body, sample((50, 60)))


def test_overlapping_writes_see_the_old_values(families):
    def body(xp, u, v):
        v[1:] += v[:-1]
        v[:100] = v[50:150] * 2
        u[1:-1, 1:-1] += 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        u[:, 0] = u[:, 1]
        u[...] = u.T
        u[::-1] = u
        return u, v

    check(body, sample((70, 70)), sample(3000))


def test_a_large_stencil_copies_only_the_border():
    def body(xp, u):
        u[1:-1, 1:-1] = u[2:, 1:-1] - u[1:-1, :-2]
        return u

    with ca.config(memory_limit=None, max_buffer=None):
        check(body, sample((1100, 1000), "f4"))


def test_expressions_and_inputs_are_snapshots():
    host = np.zeros(3000)
    x = ca.asarray(host)
    later = x + 1
    host[:] = 5
    x[0] = 7
    ca.evaluate(x)
    assert_same(later, np.ones(3000))
    ca.asnumpy(x)[1] = 9
    assert x[1] == 0


def test_assignment_casts_and_broadcasts():
    def body(xp, x):
        x[0] = 2.9
        x[1:3] = np.arange(40.0)[None, None]
        x[:, -1] = [True] * 60
        return x

    check(body, sample((60, 40), "i4"))


def test_diagonals_and_broadcasts_are_read_only_views():
    check(lambda xp, x: [x.diagonal(k) + 0 for k in (0, 3, -5, 90)] + [x[::-1].diagonal()], sample((50, 60)))
    x = ca.zeros((3, 3))
    for view in (x.diagonal(), ca.broadcast_to(x[0], (2, 3))):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
    x[0, 0] = 4
    assert view[1, 0] == 4


def test_fortran_order_inputs():
    x = np.asfortranarray(sample((50, 60)))
    check(lambda xp, a: [a + xp.ascontiguousarray(a), a.ravel("K"), xp.asfortranarray(a * 2).ravel("A")], x)


@pytest.mark.parametrize(
    ("error", "action"),
    [
        (IndexError, lambda x: x[4]),
        (IndexError, lambda x: x[0, 0, 0]),
        (IndexError, lambda x: x[..., ...]),
        (IndexError, lambda x: x[1.0]),
        (ValueError, lambda x: x[::0]),
        (ValueError, lambda x: x.reshape(5, -1)),
        (ValueError, lambda x: x.T.reshape(-1, copy=False)),
        (ValueError, lambda x: x.transpose(0, 0)),
        (ValueError, lambda x: x.__setitem__(0, np.ones(2))),
        (ValueError, bool),
        (TypeError, float),
    ],
)
def test_errors_are_numpys(error, action):
    for xp in (np, ca):
        with pytest.raises(error):
            action(xp.ones((4, 3)))


def test_the_short_way_for_slices_agrees_with_the_general_one():
    items = [0, -1, 2, 3, None, ..., *np.s_[:, 1:2, 1:, -2:9, 2:1, 0:3:2, ::-1]]
    keys = [key for length in range(4) for key in itertools.product(items, repeat=length)]
    taken = 0
    for shape in [(), (1,), (3,), (3, 1), (1, 4), (3, 0), (3, 4), (3, 1, 4)]:
        source = Node(DATA, (), shape, np.dtype("f4"))
        for key in keys:
            if slicing := layout.sliced(shape, key):
                expected = layout.dense(shape).indexed(key)
                assert layout.as_layout(slicing) == expected, key
                quick, general = graph.read_slice(source, slicing), graph.read(source, expected)
                assert (quick.op, quick.shape) == (general.op, general.shape), key
                for second in keys[:14]:
                    if again := layout.sliced_again(slicing, second):
                        assert layout.as_layout(again) == expected.indexed(second), (key, second)
                taken += 1
    assert taken > 2000


def test_a_slice_follows_its_own_and_its_owners_change_of_shape():
    def body(xp, a):
        rows, other = a[1:3], a[2:]
        a.shape, other.shape = (6, 4), (3, 4)
        rows += 1
        other[1] = other[0]
        return [a, rows * 2, other * 2]

    check(body, sample((4, 6)))
