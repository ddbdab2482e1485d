"""What notebooks show of arrays, plans and profiles."""

import json
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pyopencl as cl
import pytest
from IPython.core.error import UsageError
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from support import output_of, sample
from traitlets.config import Config

import clarray as ca
from clarray._display import array as array_display
from clarray.backends import profiling
from clarray.backends.opencl.compiler.programs import Compiler
from clarray.backends.opencl.kernels.gemm import gemm_choice
from clarray.backends.profiling import timeline


def shown(thing):
    """The HTML, parsed strictly, so that every test also checks that it is well formed."""
    page = ElementTree.fromstring(thing._repr_html_())
    page.remove(page.find("style"))
    return page


def words(thing):
    return " ".join(shown(thing).itertext())


def cells(array):
    return [[cell.text for cell in row.iter("td")] for row in shown(array).iterfind(".//tbody/tr")]


def test_the_display_is_imported_only_to_show_something():
    code = "import sys, clarray as ca; print(ca.explain(ca.ones(3)), ca.profile(), 'clarray._display' in sys.modules)"
    assert output_of(code, CLARRAY_DEVICE="numpy").endswith("False")


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-3, 5:], lambda a: a.reshape(30, -1)])
def test_a_preview_reads_the_corners_with_no_kernel(budgets, view):
    values = np.arange(6000).reshape(60, 100)
    array, ends = view(ca.asarray(values)), [0, 1, 2, 3, -4, -3, -2, -1]
    with ca.profile() as profile:
        rows = cells(array)
    corners = [[int(text) for text in row if text != "…"] for row in rows if row[0] != "…"]
    assert corners == view(values)[np.ix_(ends, ends)].tolist()
    assert (profile.launches, profile.bytes_to_device) == (0, 0)


def test_previews_of_each_kind(interpreted):
    assert cells(ca.asarray([1.5, np.nan, -np.inf])) == [["1.5", "nan", "-inf"]]
    assert cells(ca.asarray([True, False])) == [["True", "False"]]
    assert cells(ca.asarray([1 + 2j])) == [["1+2j"]]
    assert cells(ca.asarray([1 + 2j, 3 + 4j]).imag[::-1]) == [["4", "2"]]
    assert cells(ca.arange(8).reshape(2, 2, 2)) == [["0", "1"], ["2", "3"]]
    assert "4950" in words(ca.arange(100).sum())
    assert "float64[0, 3]" in words(ca.zeros((0, 3)))


def test_tiles_are_shown_where_they_are(describe_device, tiny_budget, tmp_path):
    describe_device(name="a device that no other test has left tiles on")
    with ca.config(host_memory_limit="64KiB", spill_dir=tmp_path):
        array = ca.asarray(sample((256, 128), "float64"))
        assert all(place in words(array) for place in ("on the device", "in host memory", "spilled to disk"))
        assert len(shown(array).findall(".//rect")) == 64
        before = words(array)
        with ca.profile() as profile:
            DisplayFormatter().format(array)
        assert (profile.launches, words(array)) == (0, before)
    np.save(tmp_path / "a.npy", sample((256, 128), "float64"))
    assert "256 KiB in its file" in words(ca.asarray(np.load(tmp_path / "a.npy", mmap_mode="r")))


@pytest.mark.parametrize(
    "costly",
    [
        lambda a: ca.ones((10**5, 10**5)),
        lambda a: ca.sin(ca.arange(1e10)).sum(keepdims=True),
        lambda a: ca.sin(ca.arange(1e10))[:3],
        lambda a: a @ a,
    ],
)
def test_showing_never_starts_a_long_computation(costly):
    array = costly(ca.asarray(np.ones((1024, 1024), "float32")))
    with ca.profile() as profile:
        bundle, _ = DisplayFormatter().format(array)
        nested, _ = DisplayFormatter().format({"key": [array]})
    assert all("pending" in text for text in (bundle["text/plain"], bundle["text/html"], nested["text/plain"]))
    assert (profile.launches, profile.compiles, profile.bytes_to_host) == (0, 0, 0)


def test_showing_computes_what_is_cheap():
    array = ca.asarray([1.0, 2.0]) + 1
    bundle, _ = DisplayFormatter().format(array)
    assert bundle["text/plain"] == "Array([2., 3.])"
    assert cells(array) == [["2", "3"]]


@pytest.mark.parametrize("number", [lambda u: u.max(), lambda u: u[-1], lambda u: u[-1, ...]])
def test_a_single_number_is_shown_whatever_it_costs(interpreted, monkeypatch, number):
    monkeypatch.setattr(array_display, "_CHEAP_OPERATIONS", 0)
    assert "pending" in words(ca.arange(5.0) * 1.5)
    assert DisplayFormatter().format([number(ca.arange(5.0) * 1.5)])[0]["text/plain"] == "[Array(6.)]"
    assert "6.0" in words(number(ca.arange(5.0) * 1.5))


def test_showing_does_not_wait_for_a_busy_device(device, monkeypatch):
    monkeypatch.setattr(array_display, "_PATIENCE", 0.01)
    array, gate = ca.asarray([1.0, 2.0]), cl.UserEvent(device.context)
    cl.enqueue_barrier(device.queue, wait_for=[gate])
    try:
        assert "computing" in words(array)
        assert "pending" in words(array + 1)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)


def test_a_plan_shows_steps_rewrites_and_sources_without_running(families, budgets):
    a, v = ca.asarray(sample((64, 64))), ca.asarray(sample(64))
    plan = ca.explain(ca.tanh(a @ a + 1), a @ a.T @ v, ca.cumsum(a, axis=0), ca.fft.fft(v), ca.sort(v))
    with ca.profile() as profile:
        page = shown(plan)
    assert (profile.launches, profile.compiles, profile.largest_buffer) == (0, 0, 0)
    assert isinstance(plan, ca.Plan)
    graph, text = plan.to_networkx(), " ".join(page.itertext())
    assert len(page.findall(".//svg/g")) == len(graph)
    assert len(page.findall(".//path[@class='ca-edge']")) == len(graph.edges)
    assert all(part in text for part in ("matmul, add, tanh", f"{a.nbytes >> 10} KiB", *plan.rewrites))
    steps = [node for _, node in graph.nodes(data=True) if node["kind"] != "input"]
    for step, details in zip(steps, page.iter("details"), strict=True):
        launches_nothing = step["kind"] == "alias" or step["label"] == "range check"
        assert launches_nothing or "KERNEL void" in details.findtext("pre", ""), step


def test_a_routine_that_runs_graphs_stays_off_the_device(tiny_budget):
    plan = ca.explain(ca.fft.fft(ca.asarray(sample(16384, "complex64"))))
    with ca.profile() as profile:
        sources = [each.text for each in shown(plan).iter("pre")]
    assert any("KERNEL void fft" in source for source in sources)
    assert (profile.launches, profile.compiles, profile.flops, profile.largest_buffer) == (0, 0, 0, 0)


def test_matrix_unit_kernels_are_shown_without_their_self_test(describe_device):
    describe_device(kind="gpu", vendor="NVIDIA Corporation", compute_capability=(9, 0), max_group=1024)
    a = ca.asarray(sample((256, 256), "float32"))
    assert "mma.sync" in shown(ca.explain(a @ a)).findtext(".//pre")


def test_the_source_shown_is_the_source_that_runs(describe_device, monkeypatch):
    built, build = [], Compiler._kernel_of

    def noting(compiler, name, source):
        built.append(source)
        return build(compiler, name, source)

    monkeypatch.setattr(Compiler, "_kernel_of", noting)
    monkeypatch.setattr(gemm_choice, "_works", lambda *_: True)  # the self-test has a kernel of its own
    describe_device(vendor="one with no kernels built yet")
    a = ca.asarray(sample((40, 40)))
    result = ca.tanh(a @ a + 1).sum(axis=0)
    sources = [each.text for each in shown(ca.explain(result)).iter("pre")]
    assert not built
    ca.evaluate(result)
    assert sources == list(dict.fromkeys(built)) != []  # a step that waits for the compiler asks again


def test_boxes_of_a_long_plan_do_not_overlap(interpreted):
    a = x = ca.asarray(sample((8, 8)))
    for _ in range(25):
        x = x @ a - x.sum(axis=0)
    page = shown(ca.explain(x))
    assert len(page.findall("details")) == 40
    boxes = sorted([float(box.get(key)) for key in ("y", "x", "width")] for box in page.iter("rect"))
    assert all(y < next_y or x + width < next_x for (y, x, width), (next_y, next_x, _) in pairwise(boxes))
    assert "nothing to compute" in words(ca.explain(a))


def test_text_is_escaped(describe_device):
    name = '<b title="x">R&D</b>'
    describe_device(name=name)
    array = ca.asarray([1.0], "float32")
    with ca.profile() as profile:
        profiling.note_launch(name, lambda: timeline.DeviceTimes("clock", 0, 0, 10, 20))
    assert all(name in words(thing) for thing in (array, ca.explain(array + 1), profile))


@pytest.mark.parametrize("size", [10, 1 << 18])
def test_a_timeline_has_copies_and_kernels_in_order(families, size, tmp_path):
    ca.evaluate(ca.asarray(np.ones(size)) + 1)  # or compiling would be on the timeline too
    with ca.profile() as profile:
        ca.asnumpy(ca.asarray(np.ones(size)) + 1)
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    up, kernel, down = (event for event in events if event["ph"] == "X")
    assert [each["name"] for each in (up, kernel, down)] == ["copy to device", "add", "copy to host"]
    assert up["args"]["bytes"] == down["args"]["bytes"] == 8 * size == profile.bytes_to_host
    assert kernel["dur"] == pytest.approx(profile.kernel_seconds["add"] * 1e6)
    assert 0 <= up["ts"] < kernel["ts"] <= kernel["ts"] + kernel["dur"] <= down["ts"]
    assert max(event["args"]["bytes"] for event in events if event["ph"] == "C") == profile.peak_device_bytes
    assert all(part in words(profile) for part in ("1 launch", " plan", "kernels", "to device", "to host", "memory"))


@pytest.mark.thorough
def test_each_device_has_a_lane_of_its_own(device, tmp_path):
    if "Portable Computing Language" not in device.traits.platform:
        pytest.skip("only PoCL can show one processor as two devices")
    code = f"""
        import clarray as ca
        with ca.profile() as profile:
            for index in (0, 1):
                ca.asnumpy(ca.arange(9.0, device=index) + 1)
        profile.export_chrome_trace({str(tmp_path / "trace.json")!r})
        print(ascii(profile._repr_html_()))
    """
    page, trace = output_of(code, POCL_DEVICES="pthread pthread"), (tmp_path / "trace.json").read_text()
    for index in (0, 1):
        assert f">device {index}</text>" in page
        assert f"kernels on device {index}" in trace


def test_a_long_timeline_is_cut_short_and_says_so(monkeypatch):
    monkeypatch.setattr(timeline, "MOST_RECORDS", 5)
    a = ca.asarray([1.0, 2.0])
    with ca.profile() as profile:
        for _ in range(20):
            ca.evaluate(a + 1)
    assert all(part in words(profile) for part in ("20 launches", "only the start"))
    assert len(profile._timeline.spans()) == 5
    assert "Nothing ran" in words(ca.profile())


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    shell.user_ns["a"] = ca.asarray([1.0, 2.0])
    shell.run_line_magic("load_ext", "clarray")
    yield shell
    shell.cleanup()
    InteractiveShell.clear_instance()


def test_the_magic_profiles_a_cell(shell, capsys):
    profile = shell.run_cell_magic("clarray_profile", "p", "b = a + 1\nb")
    assert profile is shell.user_ns["p"]
    assert profile.launches == 1
    assert "Array([2., 3.])" in capsys.readouterr().out
    assert shell.run_cell_magic("clarray_profile", "", "c = a + 1").launches == 0
    assert ca.asnumpy(shell.user_ns["c"]).tolist() == [2, 3]


def test_the_magic_passes_errors_on(shell):
    with pytest.raises(UsageError, match="variable's name"):
        shell.run_cell_magic("clarray_profile", "-x", "a")
    with pytest.raises(ZeroDivisionError):
        shell.run_cell_magic("clarray_profile", "", "1 / 0")
    assert not profiling.active()


@pytest.mark.parametrize("statement", ["a + 1", "b = a + 1", "a += 1", "{'b': a + 1}", "ca.add(a, 1, out=a); None"])
def test_the_timing_magic_computes_in_every_loop(shell, statement):
    shell.user_ns["ca"], names = ca, {*shell.user_ns, "ca"}
    with ca.profile() as profile:
        result = shell.run_line_magic("clarray_timeit", f"-n 3 -r2 -q -o {statement}")
    assert (result.loops, result.repeat, profile.launches) == (3, 2, 1 + 3 * 2)
    assert set(shell.user_ns) == names


def test_the_timing_magic_takes_a_cell_and_its_setup(shell, capsys):
    with ca.profile() as profile:
        shell.run_cell_magic("clarray_timeit", "-n1 -r1 c = a + 1", "b = c + 1\nb + 1")
    assert profile.launches == 1 + 2
    assert "per loop" in capsys.readouterr().out
    with pytest.raises(UsageError, match="needs a statement"):
        shell.run_line_magic("clarray_timeit", "-n 3")
