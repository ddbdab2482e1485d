"""An executable runs many steps at once. That changes no value, wherever it stops."""

import itertools

import numpy as np
import pyopencl as cl
import pytest
from support import assert_same, sample

import clarray as ca
from clarray.backends.opencl.executor import run
from clarray.backends.opencl.memory.residency import Residency

HOST = np.rint(4 * sample((12, 12)))


@pytest.fixture(autouse=True)
def overwriting(monkeypatch):
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_OVERWRITING", 0)


def relax(xp, u, steps=3):
    """Writes in place, reshapes, a product, and values that are kept on the way."""
    kept = [u.copy()]
    for _ in range(steps):
        u[1:] -= u[:-1]
        flat = (u @ u).reshape(-1)
        flat[:12] += flat.sum()
        u -= flat.reshape(12, 12)[0] - flat[:12]
        kept.append(flat)
    return [u, *kept[::2]]


def test_executables_give_the_same_values_and_store_only_what_is_held(monkeypatch):
    ca.evaluate(ca.asarray(HOST) @ HOST)  # a GPU's first product launches a self-test
    tile_in, tiles, counts = Residency.tile_in, [], []
    monkeypatch.setattr(Residency, "tile_in", lambda *args: tiles.append(args[2]) or tile_in(*args))
    for most in (1, 1000, 1000):
        monkeypatch.setattr(run, "_MOST_STAGES", most)
        arrays = relax(ca, ca.asarray(HOST), steps=4)
        tiles.clear()
        with ca.profile() as profile:
            ca.evaluate(*arrays)
        counts.append((len(tiles), profile.launches))
        assert_same(arrays, relax(np, HOST.copy(), steps=4))
    (alone, launches), _, (together, together_launches) = counts
    assert together <= len(arrays) < alone
    assert together_launches == launches


def test_an_input_that_shares_its_buffer_is_not_overwritten():
    for is_shared in (False, True):
        flat = ca.asarray(HOST.ravel())
        ca.evaluate(u := flat.reshape(12, 12).copy())
        flat = flat if is_shared else None
        assert_same(relax(ca, u)[0], relax(np, HOST.copy())[0])
    assert_same(flat, HOST.ravel())


def test_an_executable_can_stop_at_any_launch(monkeypatch):
    launch = cl.enqueue_nd_range_kernel
    for moment in itertools.count():
        arrays, calls = relax(ca, ca.asarray(HOST)), itertools.count()

        def interrupted(*arguments, calls=calls, moment=moment):
            if next(calls) == moment:
                raise KeyboardInterrupt
            return launch(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(cl, "enqueue_nd_range_kernel", interrupted)
            try:
                ca.evaluate(*arrays)
                break
            except KeyboardInterrupt:
                pass
        assert_same(arrays, relax(np, HOST.copy()))
    assert moment > 12


def test_jit_replays_executables():
    jitted = ca.jit(lambda u: relax(ca, u))
    for shift in range(4):
        assert_same(jitted(ca.asarray(HOST + shift)), relax(np, HOST + shift))
