"""What runs, by counts of kernels and bytes."""

import gc
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from support import assert_same, output_of, sample

import clarray as ca


def profile_of(*arrays):
    with ca.profile() as profile:
        before = profile.peak_device_bytes
        ca.evaluate(*arrays)
    profile.new_bytes = profile.peak_device_bytes - before
    return profile


def test_a_product_stores_nothing_before_its_result(families):
    a, b, bias = sample((3000, 40), "f4"), sample((40, 1000), "f4", 1), sample(1000, "f4")
    inputs = [ca.asarray(each) for each in (a, b, bias)]
    ca.evaluate(inputs[0][:9] @ inputs[1])  # a device may test its product kernels on first use
    result = ca.tanh(inputs[0] @ inputs[1] + inputs[2]) * 2
    profile = profile_of(result)
    assert profile.launches == 1
    assert profile.new_bytes < 1.5 * result.nbytes
    assert profile.flops == 2 * 3000 * 40 * 1000
    assert_same(result, np.tanh(a @ b + bias) * 2, ulps=256, scale=1)


@pytest.mark.parametrize("named", [False, True])
def test_a_sum_allocates_no_array_of_its_inputs_size(families, named):
    x, y = ca.asarray(sample(10**6)), ca.asarray(sample(10**6, seed=1))
    difference = x - y
    total = ((difference if named else x - y) ** 2).sum()
    profile = profile_of(total)
    assert profile.launches <= 2
    assert profile.largest_buffer < x.nbytes / 100
    assert_same(total, ((sample(10**6) - sample(10**6, seed=1)) ** 2).sum(), ulps=64)


def test_chains_broadcasts_and_views_are_one_kernel():
    x, row = sample((30, 30)), sample(30)
    result = (ca.exp(ca.asarray(x) * 2).T[::2, 1:] + (ca.asarray(row) * 3)[1:]) / ca.arange(1, 16)[:, None]
    assert profile_of(result).launches == 1
    assert_same(result, (np.exp(x * 2).T[::2, 1:] + (row * 3)[1:]) / np.arange(1, 16)[:, None], ulps=8, scale=1)


def test_a_reshape_does_not_cut_a_chain():
    x = ca.asarray(sample((6, 10)))
    result = (x * 2).reshape(4, 15) + 1
    assert profile_of(result).launches == 1
    assert_same(result, (sample((6, 10)) * 2).reshape(4, 15) + 1)


def test_results_that_share_costly_work_share_a_kernel():
    x = ca.asarray(sample(1000))
    shared = ca.exp(ca.sin(x))
    results = shared + 1, shared * x
    del shared
    assert profile_of(*results).launches == 1


def test_a_held_product_is_computed_once():
    a = ca.asarray(sample((50, 50)))
    product = a @ a
    assert profile_of(product + 1).flops > 0
    assert profile_of(product + 2).flops == 0


def test_writes_run_in_place_unless_the_old_value_is_needed():
    x = ca.asarray(np.zeros((1000, 1000)))
    x += 1
    x[5] = 7
    assert profile_of(x).new_bytes == 0
    kept = x.copy()
    x[6] = 8
    assert profile_of(x).new_bytes >= x.nbytes
    assert (float(kept.sum()), float(x.sum())) == (1_006_000, 1_013_000)


def test_wide_graphs_stay_within_the_argument_limit():
    assert_same(sum(ca.asarray(np.full(4, i)) for i in range(1000)), np.full(4, 499_500))


def test_explain_computes_nothing():
    a = ca.asarray(sample((40, 40)))
    result = ca.tanh(a @ (a + 1)).sum(0)
    with ca.profile() as profile:
        plan = ca.explain(result)
    assert profile.launches == profile.compiles == 0
    assert "tanh, reduce by add" in str(plan)
    graph = plan.to_networkx()
    assert nx.is_directed_acyclic_graph(graph)
    assert [kind for _, kind in graph.nodes(data="kind")] == ["input", "kernel", "kernel", "kernel"]
    assert str(ca.explain(a)) == "Plan: nothing to compute"


@pytest.mark.thorough
def test_sizes_and_scalars_share_programs_and_a_second_process_builds_none(tmp_path):
    code = """
        import numpy as np, clarray as ca
        with ca.profile() as p:
            for n in range(1, 201):
                x = np.linspace(0, 1, n * n)
                y = ca.exp(ca.asarray(x) * (n / 100)) + n
                assert np.allclose(ca.asnumpy(y), np.exp(x * (n / 100)) + n)
                assert np.isclose(float((ca.asarray(x) * n).sum()), x.sum() * n)
        print(p.compiles)
    """
    assert 1 <= int(output_of(code, CLARRAY_CACHE_DIR=tmp_path)) <= 6
    assert int(output_of(code, CLARRAY_CACHE_DIR=tmp_path)) == 0


@pytest.mark.thorough
def test_a_loop_that_never_reads_does_constant_work_in_constant_memory():
    x = ca.zeros(1000)

    def advance(steps):
        nonlocal x
        with ca.profile() as profile:
            for _ in range(steps):
                x = x * 0.999 + 1
        return profile

    advance(5000)
    gc.collect()  # or what earlier tests left in cycles counts in the first peak
    early, middle, late = advance(20_000), advance(155_000), advance(20_000)
    assert early.plans == middle.plans == late.plans == 0
    assert late.compiles == 0
    assert abs(late.launches - early.launches) < 10
    assert late.peak_device_bytes == early.peak_device_bytes
    del early, middle, late
    tracemalloc.start()
    traced = []
    for _ in range(3):  # the first rounds add plans for their last steps
        for _ in range(5000):
            x = x * 0.999 + 1
        ca.evaluate(x)
        gc.collect()
        traced.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert traced[2] - traced[1] < 50_000  # one node for each step would be twenty times that
    assert_same(x, np.full(1000, 1000.0), ulps=2000)


def test_a_loop_that_reads_each_step_stores_its_state():
    start = ca.asarray(np.ones(100))
    x = start
    with ca.profile() as profile:
        for _ in range(50):
            x = x * 0.5 + start
            total = float(x.sum())
    assert profile.plans <= 4
    assert total == pytest.approx(200)


def test_a_graph_runs_before_it_holds_too_much_data():
    total = ca.zeros(())
    with ca.config(memory_limit="64MiB"), ca.profile() as profile:
        for _ in range(50):
            total = total + ca.asarray(np.ones(2**18)).sum()
        assert float(total) == 50 * 2**18
    assert profile.bytes_to_host == 8


def test_results_from_the_columns_of_one_array_share_a_kernel():
    host = sample((500, 3))
    x, y, z = ca.asarray(host).T
    results = x * y, y * z
    assert profile_of(*results).launches == 1
    assert_same(results, (host[:, 0] * host[:, 1], host[:, 1] * host[:, 2]))


def test_a_column_that_every_row_reads_is_packed_first(monkeypatch):
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_PACKING", 0)
    host = sample((71, 71))
    a = ca.asarray(host)
    along, across = a * a[:, 5], a * a[:, 5, None]
    assert (profile_of(along).launches, profile_of(across).launches) == (2, 1)
    assert_same([along, across], [host * host[:, 5], host * host[:, 5, None]])


def test_all_pairs_distances_store_nothing_of_their_size():
    host = sample((1100, 3), "f4")
    points = ca.asarray(host) * 2 + 1 - host[0]
    distances = ca.sqrt(((points[:, None] - points) ** 2).sum(axis=-1))
    profile = profile_of(distances)
    assert profile.launches == 2
    assert profile.new_bytes < 1.2 * distances.nbytes
    moved = host * 2 + 1 - host[0]
    assert_same(distances, np.sqrt(((moved[:, None] - moved) ** 2).sum(axis=-1)))


def test_a_gate_on_a_middle_axis_is_one_pass():
    gate, state = sample((2, 2), "c8"), sample((128, 2, 64), "c8")
    result = ca.tensordot(ca.asarray(gate), ca.asarray(state), (1, 1))
    assert profile_of(result).launches == 1
    assert_same(result, np.tensordot(gate, state, (1, 1)), ulps=8, scale=1)
