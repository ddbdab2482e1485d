"""Sharing contexts, queues and buffers with the caller's own pyopencl code."""

import functools
import gc
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from support import TINY, assert_same, output_of, sample

import clarray as ca
from clarray.backends.opencl import loans
from clarray.backends.runtime import placements, selection

OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
COMPLETE = cl.command_execution_status.COMPLETE
LONG = 1 << 17  # enough for clarray to overwrite a spent value


@functools.cache
def callers_context():
    """Kept, since Intel's runtime disowns a context that only a queue refers to."""
    return cl.Context([selection.backend_for(0).device.handle])


@functools.cache
def callers_queue():
    return cl.CommandQueue(callers_context())


@pytest.fixture(autouse=True)
def device(real_backend, monkeypatch):
    """Always the real one. The others are forgotten, or later tests would run as in a program with several."""
    monkeypatch.setattr(placements, "in_use", set())
    return real_backend.device


@pytest.fixture
def queue():
    ca.empty(0, device=callers_queue())  # the first queue that is seen is the one adopted
    return callers_queue()


@pytest.fixture(params=["adopted", "another", "out of order"])
def any_queue(request, queue):
    properties = OUT_OF_ORDER if request.param == "out of order" else 0
    if properties & ~queue.device.queue_properties:
        pytest.skip("the device has no out-of-order queues")
    return queue if request.param == "adopted" else cl.CommandQueue(queue.context, properties=properties)


def overwrite(array, values, wait_for=()):
    """As the caller's kernel would, without waiting."""
    event = cl.enqueue_copy(array.queue, array.base_data, values, wait_for=list(wait_for), is_blocking=False)
    array.add_event(event)
    return event


def test_the_callers_context_and_queue_are_adopted(queue):
    x = sample(100)
    with ca.config(device=queue):
        a = ca.asarray(x)
        result = ca.to_pyopencl(a + a)
    assert (result.queue, a.device.queue, selection.backend_named(queue).device.queue) == (queue,) * 3
    assert a.device == ca.ones(1, device=queue.context).device == ca.ones(1, device=a.device).device != ca.devices()[0]
    np.testing.assert_array_equal(result.get(), x + x)
    with pytest.raises(ValueError, match="pyopencl context"):
        a + ca.ones(100)


def test_nothing_is_copied_either_way(queue):
    theirs = cl_array.to_device(queue, x := sample((20, 5)))
    with ca.profile() as profile:
        ours = ca.asarray(theirs)
        back, doubled = ca.to_pyopencl(ours), ca.to_pyopencl(ours + ours)
        again = ca.to_pyopencl(ca.from_pyopencl(doubled))
    assert (profile.launches, profile.bytes_to_device, profile.bytes_to_host) == (1, 0, 0)
    assert (back.data.int_ptr, again.data.int_ptr) == (theirs.data.int_ptr, doubled.data.int_ptr)
    np.testing.assert_array_equal(again.get(), x + x)


VIEWS = {
    "rows": lambda m: m[2:],
    "transposed": lambda m: m.T,
    "strided": lambda m: m[1::2, 4:0:-2],
    "column": lambda m: m[:, 3],
    "element": lambda m: m[2, 3, ...],
    "empty": lambda m: m[:0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_offsets_and_strides_carry_over(view, queue):
    x = sample((6, 5))
    theirs = view(cl_array.to_device(queue, x))
    ours = ca.from_pyopencl(theirs)
    assert_same(ours, view(x))
    exported = ca.to_pyopencl(view(ca.asarray(x)))
    assert_same(ca.from_pyopencl(exported), view(x))
    if exported.size and exported.ndim:
        assert (exported.offset, exported.strides) == (theirs.offset, theirs.strides)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "complex64"])
def test_types_carry_over(dtype, queue):
    x = sample(7, dtype)
    assert_same(ca.from_pyopencl(cl_array.to_device(queue, x)), x)
    np.testing.assert_array_equal(ca.to_pyopencl(ca.asarray(x)).get(), x, strict=True)


def test_kernels_wait_for_the_callers_events(any_queue):
    x, gate = sample(100), cl.UserEvent(any_queue.context)
    theirs = cl_array.to_device(any_queue, np.zeros(100))
    ca.evaluate(ca.from_pyopencl(theirs) + ca.from_pyopencl(theirs))
    ours, late = ca.from_pyopencl(theirs), cl.CommandQueue(any_queue.context)
    try:
        theirs.add_event(cl.enqueue_copy(late, theirs.data, x, wait_for=[gate], is_blocking=False))
        late.flush()
        result = ca.to_pyopencl(ours + ours, any_queue)
        assert result.events[-1].command_execution_status != COMPLETE
    finally:
        gate.set_status(COMPLETE)
    np.testing.assert_array_equal(result.get(), x + x)


def test_the_callers_later_writes_wait_for_kernels(any_queue, queue):
    x, gate = sample(100), cl.UserEvent(queue.context)
    theirs = cl_array.to_device(any_queue, x)
    ours = ca.from_pyopencl(theirs)
    try:
        cl.enqueue_barrier(queue, wait_for=[gate])
        ca.evaluate(result := ours + ours)
        assert theirs.events[-1].command_execution_status != COMPLETE
        written = overwrite(theirs, np.zeros_like(x))
        any_queue.flush()
        assert written.command_execution_status != COMPLETE
    finally:
        gate.set_status(COMPLETE)
    assert_same([result, ca.from_pyopencl(theirs)], [x + x, np.zeros_like(x)])


def test_the_callers_buffer_is_never_written(queue):
    x = sample(LONG)
    imported, exported = cl_array.to_device(queue, x), ca.to_pyopencl(a := ca.asarray(x))
    for theirs, ours in ((imported, ca.from_pyopencl(imported)), (exported, a)):
        ours += ours
        assert_same(ours, x + x)
        np.testing.assert_array_equal(theirs.get(), x)
        ours = ca.from_pyopencl(theirs)
        ours[:5] = 0
        ca.evaluate(ours)
        np.testing.assert_array_equal(theirs.get(), x)


def test_a_lent_buffer_is_neither_recycled_nor_evicted():
    x = sample(1000)
    with ca.config(**TINY):
        alone, shared = ca.to_pyopencl(ca.asarray(x)), ca.to_pyopencl(kept := ca.asarray(x))
        others = [ca.asarray(-x) for _ in range(20)]
        ca.evaluate(others := [each + each for each in others])
        np.testing.assert_array_equal(alone.get(), x)
        overwrite(shared, 3 * x)
        assert_same(kept, 3 * x)


def test_the_callers_writes_reach_the_array_but_not_its_copies():
    a = ca.asarray(x := sample(100))
    earlier, pending = a.copy(), a + a
    theirs = ca.to_pyopencl(a)
    later = a.copy()
    overwrite(theirs, -x)
    assert_same([a, earlier, pending, later], [-x, x, x + x, x])


def test_an_array_beyond_the_budget_is_read_in_tiles(queue):
    theirs = cl_array.to_device(queue, x := sample((200, 100)))
    with ca.config(**TINY):
        ours = ca.from_pyopencl(theirs)
        assert_same(ours + ours, x + x)
        with pytest.raises(MemoryError, match="max_buffer"):
            ca.to_pyopencl(ours + ours)


def test_buffers_go_when_both_sides_have_let_go(queue):
    theirs = ca.to_pyopencl(a := ca.asarray(sample(100)))
    memory = loans.loan_of(a._value.value).block.allocation.memory
    watched = weakref.ref(a._value.value.only_tile if memory is None else memory)
    del a, memory
    ca.synchronize()
    np.testing.assert_array_equal(theirs.get(), sample(100))
    del theirs
    gc.collect()
    ca.synchronize()
    assert watched() is None


def test_what_cannot_be_shared_is_refused(queue):
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 64)
    write_only = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 64)
    for error, action in (
        (TypeError, lambda: ca.from_pyopencl(np.ones(2))),
        (TypeError, lambda: ca.to_pyopencl(np.ones(2))),
        (TypeError, lambda: ca.to_pyopencl(ca.ones(2), 0)),
        (TypeError, lambda: ca.from_pyopencl(cl_array.empty(queue, 2, cl.cltypes.float4))),
        (ValueError, lambda: ca.from_pyopencl(cl_array.Array(queue, 2, "f4", data=buffer, offset=2))),
        (ValueError, lambda: ca.from_pyopencl(cl_array.Array(queue, 17, "f4", data=buffer))),
        (ValueError, lambda: ca.from_pyopencl(cl_array.Array(queue, 2, "f4", data=write_only))),
        (ValueError, lambda: ca.to_pyopencl(ca.ones(2), queue)),
        (ValueError, lambda: ca.to_pyopencl(ca.ones(2, device="numpy"))),
    ):
        with pytest.raises(error):
            action()


@pytest.mark.thorough
def test_routines_and_jit_read_the_callers_buffer(any_queue):
    x, added = sample((9, 9)), ca.jit(lambda a: a + a)
    theirs = cl_array.to_device(any_queue, np.eye(9))
    for values in (x, -x):
        overwrite(theirs, values)
        assert_same(ca.linalg.inv(ca.from_pyopencl(theirs)), np.linalg.inv(values), ulps=1000, scale=1)
        assert_same(added(ca.from_pyopencl(theirs)), values + values)


@pytest.mark.thorough
def test_a_context_with_two_devices_and_an_out_of_order_queue(tmp_path):
    code = """
        import numpy as np, pyopencl as cl, pyopencl.array, pytest, clarray as ca
        context = cl.Context(next(each for each in cl.get_platforms() if "Portable" in each.name).get_devices())
        with pytest.raises(ValueError, match="several devices"):
            ca.config(device=context)
        x = np.arange(2.0**18)
        for device in context.devices[::-1]:
            queue = cl.CommandQueue(context, device, cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
            a = ca.from_pyopencl(pyopencl.array.to_device(queue, x))
            result = ca.to_pyopencl(a + x)
            print(result.queue.device == device, (result.get() == x + x).all(), (np.asarray(a) == x).all())
    """
    assert output_of(code, POCL_DEVICES="pthread pthread", CLARRAY_CACHE_DIR=tmp_path).split() == ["True"] * 6


INDEXING = {
    "plain": lambda index: ca.arange(4)[index],
    "gathered": lambda index: ca.arange(4)[index[ca.asarray([0, 1])]],
    "take": lambda index: ca.arange(4).take(index),
    "reduceat": lambda index: ca.add.reduceat(ca.arange(4), index),
}


@pytest.mark.parametrize("use", INDEXING.values(), ids=INDEXING)
def test_lent_indices_are_checked_at_each_use(use):
    index = ca.asarray(np.array([0, 1, 2]))
    expected, theirs = ca.asnumpy(use(index)), ca.to_pyopencl(index)
    pending = use(index)
    theirs.set(np.array([0, 5, 2]))
    with pytest.raises(IndexError):
        use(index)
    assert_same(pending, expected)


def test_lent_masks_and_bins_are_counted_at_each_use():
    mask, bins = ca.asarray([False, False, False]), ca.asarray([0, 1, 1])
    their_mask, their_bins = ca.to_pyopencl(mask), ca.to_pyopencl(bins)
    for chosen, numbers in (([False] * 3, [0, 1, 1]), ([True, False, True], [4, 0, 4])):
        their_mask.set(np.array(chosen)), their_bins.set(np.array(numbers))
        assert bool(mask.any()) == any(chosen)
        assert_same([bins[mask], ca.bincount(bins)], [np.array(numbers)[chosen], np.bincount(numbers)])


@pytest.mark.thorough
def test_the_lent_indices_of_a_sparse_array_are_checked_at_each_use():
    sparse = pytest.importorskip("clarray.scipy.sparse")
    a, x = sparse.csr_array(np.eye(3, dtype="f4")), np.float32([1, 2, 3])
    theirs = ca.to_pyopencl(a.indices)
    pending = a @ x
    theirs.set(np.int32([2, 1, 0]))
    assert_same([pending, a @ x], [x, x[::-1]])
    theirs.set(np.int32([2, 9, 0]))
    with pytest.raises(ValueError, match="indices must be < 3"):
        a @ x


@pytest.mark.thorough
def test_a_lent_matrix_is_factored_at_each_use():
    a, x = ca.asarray(sample((9, 9))), sample((9, 9), seed=1)
    theirs = ca.to_pyopencl(a)
    ca.evaluate(ca.linalg.inv(a))
    theirs.set(x)
    assert_same(ca.linalg.inv(a), np.linalg.inv(x), ulps=1000, scale=1)


def test_shortcuts_come_back_when_the_last_loan_has_ended(real_backend):
    gc.collect()
    a = ca.asarray(sample(100))
    theirs = ca.to_pyopencl(lent := a + a)
    ca.evaluate(lent + lent)
    assert real_backend.has_loans
    del theirs, lent
    ca.evaluate(a + a)
    assert not real_backend.has_loans
