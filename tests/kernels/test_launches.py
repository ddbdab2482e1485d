"""How GPU work is cut into launches: for a watchdog, for transposed operands, and for split sums."""

import numpy as np
import pyopencl as cl
import pytest
from support import assert_same, sample

import clarray as ca
from clarray.backends.opencl.kernels.reduce import joining
from clarray.backends.opencl.launch import watchdog

pytestmark = pytest.mark.thorough


@pytest.fixture
def slow_gpu(describe_device, monkeypatch):
    """One that manages 200,000 operations before its watchdog must be fed."""
    monkeypatch.setattr(watchdog, "_OPERATIONS_PER_UNIT", 100_000)
    describe_device(kind="gpu", max_group=256, compute_units=2, compute_capability=None, has_watchdog=True, name="slow")


@pytest.mark.parametrize(
    "program",
    [lambda a: a * a + 1, lambda a: (a * a).sum(axis=1), lambda a: a @ a, lambda a: a.T + a],
    ids=["map", "reduction", "product", "transposed map"],
)
def test_long_work_is_split(slow_gpu, program):
    host = sample((515, 515))
    a = ca.asarray(host)
    with ca.profile() as profile:
        assert_same(program(a), program(host), ulps=64, scale=30)
    assert profile.launches > 10


def test_split_work_overwrites_nothing(slow_gpu, monkeypatch):
    a = ca.asarray(sample(100_000))
    a += 1
    launch, launches = cl.enqueue_nd_range_kernel, []

    def fail_the_third(*arguments):
        launches.append(arguments)
        if len(launches) == 3:
            raise cl.LogicError("invalid")
        return launch(*arguments)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", fail_the_third)
    with pytest.raises(ca.DeviceError):
        ca.evaluate(a)
    assert_same(a, sample(100_000) + 1)


def test_a_large_product_on_a_laptop_stays_well_under_two_seconds(describe_device):
    traits = describe_device(kind="gpu", compute_units=24, has_watchdog=True).device.traits
    groups, operations = (8192 // 64) ** 2, 2 * 8192**3
    per_launch = operations * watchdog.groups_at_once(traits, groups, operations) / groups
    assert 0.1 < per_launch / 50e9 <= 0.5  # seconds at 50 GFLOP/s


@pytest.mark.parametrize(("shape", "axes"), [((515, 517), (1, 0)), ((67, 61, 65), (2, 1, 0))])
def test_transposed_operands(portable_gpu, shape, axes):
    host = sample(shape)
    other = sample(host.transpose(axes).shape, seed=1)
    assert_same(ca.asarray(host).transpose(axes)[::-1] - other, host.transpose(axes)[::-1] - other)


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((9001, 70), 0), ((3, 40_001), 1)])
def test_a_split_sum_is_joined_in_its_own_launch(device, describe_device, monkeypatch, shape, axis):
    if not device.traits.compute_capability:
        monkeypatch.setattr(joining, "fence_of", lambda traits: "mem_fence(CLK_GLOBAL_MEM_FENCE)")
        describe_device(kind="gpu", max_group=256, compute_units=40, name="joining")
    for seed in range(3):
        host = np.rint(100 * sample(shape, seed=seed))
        a = ca.asarray(host)
        with ca.profile() as profile:
            assert np.array_equal(ca.asnumpy(a.sum(axis=axis)), host.sum(axis=axis))
        assert profile.launches == 1
