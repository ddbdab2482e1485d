"""Any device, described as an old laptop's GPU and held to that description."""

import re
from types import SimpleNamespace

import pyopencl as cl

from clarray.backends.opencl.backend import OpenCLBackend
from clarray.backends.opencl.driver.traits import read_traits

LAPTOP = SimpleNamespace(
    type=cl.device_type.GPU,
    version="OpenCL 1.2",
    extensions="",  # so no float64
    single_fp_config=cl.device_fp_config.ROUND_TO_NEAREST | cl.device_fp_config.INF_NAN,
    max_work_group_size=256,
    max_work_item_sizes=[256] * 3,
    max_compute_units=2,
    local_mem_size=32 << 10,
    max_parameter_size=1024,
    address_bits=32,
    global_mem_size=1 << 30,
    max_mem_alloc_size=512 << 20,
)

# The suite's core: these files, less the tests that count on float64 or are too large for unoptimised kernels.
CORE = """
    array cholesky creation elementwise fft fusion indexing joining matmul qr random reductions scans solve sorting
    spectral views
""".split()  # noqa: SIM905
LEFT_OUT = {
    "test_fft.py::test_a_short_axis_is_one_launch_and_the_input_is_kept",
    "test_fusion.py::test_a_graph_runs_before_it_holds_too_much_data",
    "test_fusion.py::test_a_loop_that_never_reads_does_constant_work_in_constant_memory",
    "test_fusion.py::test_chains_broadcasts_and_views_are_one_kernel",
    "test_fusion.py::test_sizes_and_scalars_share_programs_and_a_second_process_builds_none",
    "test_fusion.py::test_writes_run_in_place_unless_the_old_value_is_needed",
    "test_matmul.py::test_products_that_fill_the_device",
    "test_qr.py::test_larger_matrices[shape4]",
    "test_qr.py::test_larger_matrices[shape5]",
    "test_random.py::test_draws_fuse_and_take_no_memory",
    "test_solve.py::test_elimination_with_views_and_columns_in_several_buffers",
    "test_solve.py::test_extreme_values_in_a_large_system",
    "test_solve.py::test_larger_systems[1100]",
    "test_solve.py::test_larger_systems[2100]",
    "test_spectral.py::test_a_budget_too_small_for_any_way_says_what_is_needed",
    "test_spectral.py::test_stacks",
}


def is_in_core(item):
    names = {f"{item.path.name}::{name}" for name in (item.name, item.originalname)}
    return item.path.stem.removeprefix("test_") in CORE and not names & LEFT_OUT


class _Description:
    def __init__(self, handle):
        self._handle = handle

    def __getattr__(self, name):
        return getattr(LAPTOP if hasattr(LAPTOP, name) else self._handle, name)


def traits_on(handle):
    return read_traits(_Description(handle))


def hold_to_limits(backend: OpenCLBackend):
    """Fail at each kernel, launch or buffer that the laptop would refuse."""
    device, pool = backend.device, backend.device.memory.pool
    build, launch = device.build, device.launch
    device.compiler.flags.append("-cl-std=CL1.2")

    def checked_build(name, source, group_size):
        assert group_size <= LAPTOP.max_work_group_size, name
        assert device.traits.has_double or "double" not in re.sub(r"//.*", "", source), name
        program = build(name, source, group_size)
        local_bytes = program.kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device.handle)
        assert local_bytes <= LAPTOP.local_mem_size, name
        return program

    def checked_launch(program, label, groups, blocks, *structs, **options):
        assert 8 * len(blocks) + sum(map(len, structs)) <= LAPTOP.max_parameter_size, label
        assert groups * program.group_size < 2**LAPTOP.address_bits, label
        assert all(block.buffer.size <= LAPTOP.max_mem_alloc_size for block in blocks), label
        assert pool.in_use + pool.idle_bytes <= LAPTOP.global_mem_size, label
        launch(program, label, groups, blocks, *structs, **options)

    device.build, device.launch = checked_build, checked_launch
