"""List the devices, their limits, and why any was refused."""

import argparse

import clarray
from clarray.backends import folders, options, selection
from clarray.ops.sizes import format_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options of its own."""


def run(_: argparse.Namespace) -> int:
    from clarray.backends.opencl import discovery

    print(f"clarray {clarray.__version__}")
    usable = discovery.usable()
    chosen = selection.current_backend() if usable else None
    for index, backend in enumerate(usable):
        traits = backend.device.traits
        backend.device.memory.follow_options()
        limits = backend.device.memory.limits
        print(f"\n{index}: {traits.name}{'  (in use)' * (backend is chosen)}")
        rows = {
            "kind": f"{traits.kind}, {traits.compute_units} compute units",
            "float64": "yes" if traits.has_double else "no",
            "driver": f"{traits.platform} {traits.driver}",
            "products": backend.product_kernels(),
            "memory": f"{format_bytes(traits.memory)}, in buffers of up to {format_bytes(traits.max_buffer)}",
            "work-groups": f"up to {traits.max_group}, with {format_bytes(traits.local_memory)} of local memory",
            "memory_limit": format_bytes(limits.device),
            "max_buffer": format_bytes(limits.buffer),
            "host_memory_limit": format_bytes(limits.host),
        }
        for name, value in rows.items():
            print(f"   {name:18} {value}")
    for line in discovery.refusals() if usable else [discovery.explain_no_device()]:
        print(f"\n{line}")
    if not usable or options.current().device == "numpy":
        print("\nclarray runs on its NumPy interpreter.")
    print(f"\ncache_dir  {folders.cache_folder()}\nspill_dir  {folders.spill_folder()}")
    return 0
