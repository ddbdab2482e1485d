import sys
import threading

import pytest
from support import output_of, run_python

import clarray as ca
from clarray.backends.support import options

DOUBLING = "import clarray as ca; print(ca.asarray([1.0, 2.0]) * 2)"


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("512MiB", 512 << 20),
        ("512 mib", 512 << 20),
        ("512MB", 512 * 10**6),
        ("2 GB", 2 * 10**9),
        ("1.5g", 3 << 29),
        (" 100 ", 100),
        (1e9, 10**9),
    ],
)
def test_sizes_as_people_write_them(text, size):
    with ca.config(memory_limit=text):
        assert options.current().memory_limit == size


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"memory_limit": "1,5 GB"}, ValueError, "comma"),
        ({"memory_limit": "1.5"}, ValueError, "add a unit"),
        ({"max_buffer": -1}, ValueError, "max_buffer"),
        ({"memory_limt": 5}, TypeError, "did you mean 'memory_limit'"),
        ({"fallback": "never"}, ValueError, "'warn', 'raise' or 'allow'"),
        ({"device": "no such card"}, ValueError, "0: "),
        ({"device": 99}, ValueError, "no usable device"),
    ],
)
def test_bad_options_change_nothing(changes, error, words):
    before = options.current()
    with pytest.raises(error, match=words):
        ca.config(rewrites=False, **changes)
    assert options.current() == before


def test_a_block_is_restored_and_private_to_its_thread():
    seen = []
    with ca.config(fallback="allow"), ca.profile() as profile:
        with ca.config(fallback="raise"):
            assert options.current().fallback == "raise"
        assert options.current().fallback == "allow"
        thread = threading.Thread(target=lambda: seen.append((options.current().fallback, int(ca.arange(3).sum()))))
        thread.start()
        thread.join()
    assert seen == [("warn", 3)]
    assert profile.launches == 0
    assert options.current().fallback == "warn"


def test_no_other_thread_sees_a_block_even_as_it_opens():
    seen = set()

    def look(*_):
        thread = threading.Thread(target=lambda: seen.add(options.current().fallback))
        thread.start()
        thread.join()

    options.current()
    sys.setprofile(look)
    try:
        with ca.config(fallback="raise"), ca.config(**{"fallback": "allow"}):  # noqa: PIE804
            assert options.current().fallback == "allow"
    finally:
        sys.setprofile(None)
    assert seen == {"warn"}


def test_a_plain_call_lasts():
    try:
        ca.config(progress=False)
        assert options.current().progress is False
    finally:
        ca.config(progress=None)


@pytest.mark.parametrize(
    "name", ["llvmpipe (llvm 19.1.7, 256 bits)", "gpu (a, b (c), d)", "pipe (llvm 19, 2", "7, 256 bits)"]
)
def test_a_comma_in_brackets_is_part_of_a_devices_name(name):
    assert options.parse("device", name) == name


def test_names_with_commas_can_be_listed():
    one, other = "llvmpipe (llvm 19.1.7, 256 bits)", "radeon (navi21, llvm 15.0.7, drm 3.49)"
    assert options.parse("device", f"{one}, 1,{other}") == options.Several((one, 1, other), None)
    assert options.parse("device", f"{one}=3,{other}=1") == options.Several((one, other), (3, 1))


def test_devices_can_be_chosen_by_index_kind_or_name():
    best = ca.devices()[0]
    for choice in (0, best.kind, best.name[2:].upper()):
        with ca.config(device=choice), ca.profile() as profile:
            assert int(ca.arange(3).sum()) == 3
        assert profile.launches > 0


def test_importing_opens_no_device_and_the_environment_is_read():
    code = "import sys, clarray as ca; print(ca.ones(2) + 1, 'pyopencl' in sys.modules)"
    assert output_of(code, CLARRAY_DEVICE="numpy") == "[2. 2.] False"
    assert "CLARRAY_MEMORY_LIMIT='lots'" in run_python(DOUBLING, CLARRAY_MEMORY_LIMIT="lots").stderr
    assert "did you mean CLARRAY_MEMORY_LIMIT" in run_python(DOUBLING, CLARRAY_MEMORY_LIMT="1g").stderr


def test_with_no_driver_there_is_one_warning_and_a_cure():
    process = run_python(f"import pyopencl; pyopencl.get_platforms = list\n{DOUBLING}\n{DOUBLING}")
    assert process.stdout == "[2. 4.]\n[2. 4.]\n"
    assert process.stderr.count("HostFallbackWarning") == 1
    assert "no OpenCL driver" in process.stderr
    assert "nstall" in process.stderr


def test_a_forked_child_is_told_to_spawn():
    code = f"""
        import os
        {DOUBLING}
        if hasattr(os, "fork") and os.fork():
            os.wait()
        else:
            ca.asarray([1.0])
    """
    assert "spawn" in run_python(code, timeout=60).stderr
