"""Estimates of work, which keep launches and the queue short.

A system resets a GPU that drives a display once a kernel has run for about 2 s, and Ctrl-C cannot empty a queue.
"""

from math import prod

from clarray.backends.opencl.driver.traits import Traits
from clarray.ops.ir.dtypes import Shape
from clarray.ops.schedule.formula import LOOKUPS, Formula

# Half a second of the slowest compute units, which manage two billion simple operations a second.
_OPERATIONS_PER_UNIT = 10**9
_MEMORY_ACCESS = 16


def operations_of(body: Formula, shape: Shape) -> int:
    """What a formula amounts to over an index space, memory traffic included."""
    return prod(shape) * (2 * body.cost + _MEMORY_ACCESS * sum(term.op in ("load", *LOOKUPS) for term in body.terms))


def range_operations(traits: Traits) -> int:
    """What one launch may do under a watchdog."""
    return _OPERATIONS_PER_UNIT * traits.compute_units


def is_too_long(traits: Traits, operations: int) -> bool:
    return traits.has_watchdog and operations > range_operations(traits)


def queue_operations(traits: Traits) -> int:
    """What a full queue holds: about a second of the slowest work on a device of this class."""
    if traits.shares_host_memory:
        ranges = 1 if traits.is_cpu else 2
    elif traits.compute_capability and traits.compute_capability[0] in (9, 10):  # their float64 is fast too
        ranges = 32
    else:
        ranges = 8
    return ranges * range_operations(traits)


def groups_at_once(traits: Traits, groups: int, operations: int) -> int:
    """How many of a kernel's work-groups one launch may take, where together they do so many operations.

    If one launch may take them all, this is as many as would fill the queue, and at least `groups`.
    The groups must be independent, and know their number as `get_group_id(0) + get_global_offset(0) / GROUP_SIZE`.
    """
    units = traits.compute_units
    if not is_too_long(traits, operations):
        return max(groups, groups * queue_operations(traits) * min(groups, units) // max(units * operations, 1))
    return units * max(1, groups * _OPERATIONS_PER_UNIT // operations)
