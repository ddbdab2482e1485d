"""How much memory clarray may use, and the sizes that follow from that."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import psutil

from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.support.options import Options
from clarray.ops.ir.dtypes import DType

# Kernels index with 32 bits, and may step a little past the end before they check.
MOST_ELEMENTS = 2**31 - 2**24
_LARGEST_TILE = 1 << 30


@dataclass(frozen=True, eq=False)  # hashing by identity is quick, and launches are cached by their limits
class Limits:
    device: int
    buffer: int
    host: int

    @cached_property
    def whole(self) -> int:
        """The largest value that is kept in one piece."""
        return min(self.buffer, self.device // 4)

    @cached_property
    def tile(self) -> int:
        """The largest tile of a larger value. Small enough that a product can keep a block of many."""
        size = max(min(self.buffer, self.device // 24, _LARGEST_TILE), 16)
        return 1 << (size.bit_length() - 1)

    @cached_property
    def working_set(self) -> int:
        """What one step may hold at once. The rest is for scratch and for tiles on their way."""
        return self.device * 25 // 32

    @cached_property
    def scratch(self) -> int:
        """What one launch may take for itself."""
        return min(self.buffer, self.device // 8)

    def is_whole(self, elements: int, dtype: DType) -> bool:
        return elements * dtype.itemsize <= self.whole and elements <= MOST_ELEMENTS

    def tile_elements(self, dtype: DType) -> int:
        # Narrow types get the grid of float64, so that mixed operands line up.
        return self.tile // max(dtype.itemsize, 8)


def limits_for(traits: Traits, options: Options) -> Limits:
    usable = usable_host_memory()
    if traits.shares_host_memory:
        device, host = min(traits.memory * 7 // 8, usable // 2), usable // 4
    else:
        device, host = (
            traits.memory - max(traits.memory // 8, min(traits.memory // 4, 512 << 20)),
            usable * 5 // 8,
        )
    if (limit := options.memory_limit_of(traits.identity)) is not None:
        device = min(limit, traits.memory)
    if options.host_memory_limit is not None:
        host = options.host_memory_limit
    return Limits(device, min(options.max_buffer or device, traits.max_buffer), host)


@cache
def usable_host_memory() -> int:
    """Physical memory, or less where a container or a resource limit says so."""
    bounds = [
        psutil.virtual_memory().total,
        *_cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")),
    ]
    with suppress(AttributeError, psutil.Error):  # not every system has the limit
        bounds.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(bound for bound in bounds if bound > 0)


def _cgroup_limits(membership: Path, root: Path) -> list[int]:
    """The memory limits of this process's control group and its ancestors, in either version."""
    groups = [Path()]
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups += [group, *group.parents]
    found = []
    for group in groups:
        for path in (root / group / "memory.max", root / "memory" / group / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                found.append(int(path.read_text()))
    return found
