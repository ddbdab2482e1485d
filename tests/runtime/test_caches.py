"""Caches are bounded and private, and any trouble with one costs a rebuild and nothing else."""

import dataclasses
import errno
import functools
import gc
import importlib
import os
import pkgutil
import typing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import output_of

import clarray as ca
from clarray.backends.opencl.compiler import binaries
from clarray.backends.opencl.compiler.programs import Compiler
from clarray.backends.opencl.memory.spill import SpillFile
from clarray.backends.support.folders import cache_folder
from clarray.ops.ir.dtypes import DType

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's owners and limits")
DOUBLING = "import clarray as ca; print(ca.asarray([1.0, 2.0]) * 2)"


@pytest.fixture
def compiles(device):
    """How many compilations it takes a new compiler to get one kernel."""

    def count(cache, **changes):
        with ca.config(cache_dir=cache), ca.profile() as profile:
            compiler = Compiler(device.context, dataclasses.replace(device.traits, **changes))
            assert compiler.build("nothing", "kernel void nothing() {}", 1).kernel.function_name == "nothing"
        assert (profile.compile_seconds > 0) == (profile.compiles > 0)
        return profile.compiles

    return count


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[:-10],
    "one bit wrong": lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_replaced(compiles, tmp_path, damage):
    assert [compiles(tmp_path), compiles(tmp_path)] == [1, 0]
    (entry,) = (tmp_path / "kernels").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(tmp_path), compiles(tmp_path)] == [1, 0]


def test_a_whole_entry_that_the_driver_refuses_is_replaced(compiles, tmp_path):
    compiles(tmp_path)
    (entry,) = (tmp_path / "kernels").iterdir()
    with ca.config(cache_dir=tmp_path):
        binaries.save(entry.name, b"not a program" * 10)
    assert [compiles(tmp_path), compiles(tmp_path)] == [1, 0]


def test_another_drivers_entry_is_never_loaded(compiles, tmp_path):
    assert compiles(tmp_path, driver="older") == 1
    (foreign,) = (tmp_path / "kernels").iterdir()
    assert compiles(tmp_path) == 1
    (own,) = set((tmp_path / "kernels").iterdir()) - {foreign}
    foreign.replace(own)
    assert [compiles(tmp_path), compiles(tmp_path)] == [1, 0]


@pytest.mark.parametrize(
    ("call", "code"), [("open", errno.EROFS), ("replace", errno.ENOSPC)], ids=["read-only", "full"]
)
def test_a_folder_that_takes_nothing(compiles, tmp_path, monkeypatch, call, code):
    """Permissions would not stop root, so the system calls fail instead."""
    real = getattr(os, call)

    def failing(path, *args, **kwargs):
        if str(path).startswith(str(tmp_path)):
            raise OSError(code, os.strerror(code))
        return real(path, *args, **kwargs)

    monkeypatch.setattr(os, call, failing)
    assert [compiles(tmp_path), compiles(tmp_path)] == [1, 1]
    assert list((tmp_path / "kernels").iterdir()) == []


def test_a_folder_that_is_missing_or_cannot_exist(compiles, tmp_path):
    assert [compiles(tmp_path / "new/cache"), compiles(tmp_path / "new/cache")] == [1, 0]
    (tmp_path / "file").touch()
    assert compiles(tmp_path / "file/cache") == 1


@pytest.mark.thorough
def test_processes_build_the_same_kernels_at_once(tmp_path):
    code = """
        import clarray as ca
        with ca.profile() as profile:
            print((ca.arange(5) * 3).sum(), profile.compiles)
    """
    folders = {"CLARRAY_CACHE_DIR": tmp_path / "clarray", "XDG_CACHE_HOME": tmp_path, "POCL_CACHE_DIR": tmp_path / "p"}
    with ThreadPoolExecutor(8) as threads:
        outputs = list(threads.map(lambda _: output_of(code, **folders), range(8)))
    assert [output.split()[0] for output in outputs] == ["30"] * 8
    assert output_of(code, **folders) == "30 0"
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.thorough
@pytest.mark.parametrize("damage", ["corrupt", "not a folder"])
def test_unusable_caches_of_pyopencl_and_the_driver_cost_nothing(tmp_path, monkeypatch, damage):
    home = tmp_path / "cache"
    monkeypatch.delenv("POCL_CACHE_DIR", raising=False)
    others = {"CLARRAY_CACHE_DIR": cache_folder()}
    if damage == "corrupt":
        others["POCL_CACHE_DIR"] = tmp_path / "pocl"
        output_of(DOUBLING, XDG_CACHE_HOME=home, **others)
        for path in filter(os.path.isfile, home.rglob("*")):
            path.write_bytes(b"not a database" * 100)
    else:
        home.touch()
    assert output_of(DOUBLING, XDG_CACHE_HOME=home, CLARRAY_FALLBACK="raise", **others) == "[2. 4.]"


@posix_only
def test_what_is_written_is_private(compiles, tmp_path):
    before = os.umask(0)
    try:
        compiles(tmp_path / "new/cache")
        spill = SpillFile(tmp_path / "new/spill")
    finally:
        os.umask(before)
    modes = [each.stat().st_mode for each in tmp_path.rglob("*")] + [os.fstat(spill.file.fileno()).st_mode]
    assert [mode & 0o077 for mode in modes] == [0] * 6


@posix_only
def test_an_entry_that_someone_else_could_have_written_is_not_run(compiles, tmp_path, monkeypatch):
    compiles(tmp_path)
    (entry,) = (tmp_path / "kernels").iterdir()
    entry.chmod(0o666)
    assert [compiles(tmp_path), compiles(tmp_path)] == [1, 0]
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert compiles(tmp_path) == 1


@pytest.mark.thorough
def test_nothing_is_unpickled(tmp_path):
    """Not while kernels are read from the cache, nor while tiles come back from the disk.

    pyopencl's own cache, which lies elsewhere, does hold pickles.
    """
    code = """
        import sys, numpy as np, clarray as ca
        sys.addaudithook(lambda event, arguments: event == "pickle.find_class" and print("unpickled", arguments))
        with ca.config(memory_limit="96KiB", max_buffer="8KiB", host_memory_limit=0), ca.profile() as profile:
            print(ca.asnumpy(ca.asarray(np.ones(40_000)) + 1).mean(), profile.bytes_to_disk > 0)
    """
    assert [output_of(code, CLARRAY_CACHE_DIR=tmp_path, PYOPENCL_NO_CACHE=1) for _ in range(2)] == ["2.0 True"] * 2


def test_the_disk_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(binaries, "LARGEST_CACHE_BYTES", 10_000)
    with ca.config(cache_dir=tmp_path):
        for number in range(300):
            binaries.save(binaries.key_of(str(number)), bytes(1000))
    assert len(list((tmp_path / "kernels").iterdir())) < 150


def test_the_spill_file_is_bounded_by_what_it_holds(tmp_path):
    spill = SpillFile(tmp_path)
    kept = spill.write(np.arange(100, dtype=np.uint8))
    for size in range(1000, 100_000, 101):
        assert spill.write(np.ones(size, np.uint8)).read().sum() == size
    assert os.fstat(spill.file.fileno()).st_size < 4_000_000  # of 50 MB written
    assert kept.read().tolist() == list(range(100))


def has_few_values(kind):
    """A `str` is the name of one of our functions or kernels."""
    if kind == tuple[DType, ...]:  # the operands of one function
        return True
    kind = typing.get_origin(kind) or kind
    return kind in (np.dtype, bool, str, typing.Literal) or kind.__name__ in (
        "Device",
        "OpenCLBackend",
        "Traits",
        "Ufunc",
    )


def test_each_memo_has_a_size_or_few_possible_keys():
    for module in pkgutil.walk_packages(ca.__path__, "clarray."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    memos = [each for each in gc.get_objects() if type(each) is type(functools.cache(len))]
    ours = [each for each in memos if each.__module__.startswith("clarray")]
    assert len(ours) > 50
    unbounded = []
    for memo in ours:
        function = memo.__wrapped__.__init__ if isinstance(memo.__wrapped__, type) else memo.__wrapped__
        if memo.cache_parameters()["maxsize"] is None:
            kinds = [kind for name, kind in typing.get_type_hints(function).items() if name != "return"]
            if not all(map(has_few_values, kinds)):
                unbounded.append(f"{memo.__module__}.{memo.__qualname__}")
    assert unbounded == []
