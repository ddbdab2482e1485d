"""List the devices, their limits, and why any was refused."""

import argparse
from typing import Any

import clarray
from clarray.backends.runtime import selection
from clarray.backends.support import folders, options
from clarray.ops.ir.sizes import format_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no options of its own."""


def describe(backend: Any) -> dict[str, str]:
    """What a report on a device starts with."""
    from clarray.backends.opencl import discovery

    traits = backend.device.traits
    flaws = ["flushes subnormal numbers to zero"] * (not traits.keeps_subnormals)
    flaws += ["may round division and square roots up to 3 ULP off"] * (not traits.rounds_division)
    return {
        "kind": f"{traits.kind}, {traits.compute_units} compute units",
        "driver": f"{traits.platform} {traits.driver}",
        "trial": next(str(each.verdict) for each in discovery.candidates() if each.traits.identity == traits.identity),
        "float64": "yes" if traits.has_double else "no",
        "float32": "; ".join(flaws) or "keeps subnormal numbers, and rounds division and square roots correctly",
        "products": backend.product_kernels() + f", on vectors of {traits.product_bytes} bytes" * traits.is_cpu,
        "memory": f"{format_bytes(traits.memory)}, in buffers of up to {format_bytes(traits.max_buffer)}",
        "work-groups": f"up to {traits.max_group}, with {format_bytes(traits.local_memory)} of local memory",
    }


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
        rows = describe(backend) | {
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
