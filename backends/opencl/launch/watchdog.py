"""Keeping launches short: a system resets a GPU that drives a display once a kernel has run for about 2 s."""

from math import prod

from clarray.backends.opencl.driver.traits import Traits
from clarray.ops.ir.dtypes import Shape
from clarray.ops.schedule.formula import Formula

# Half a second of the slowest compute units, which manage two billion simple operations a second.
_OPERATIONS_PER_UNIT = 10**9
_MEMORY_ACCESS = 16


def operations_of(body: Formula, shape: Shape) -> int:
    """What a formula amounts to over an index space, memory traffic included."""
    return prod(shape) * (2 * body.cost + _MEMORY_ACCESS * sum(term.op == "load" for term in body.terms))


def is_too_long(traits: Traits, operations: int) -> bool:
    return traits.has_watchdog and operations > _OPERATIONS_PER_UNIT * traits.compute_units


def groups_at_once(traits: Traits, groups: int, operations: int) -> int:
    """How many of a kernel's work-groups one launch may take, where together they do so many operations.

    The groups must be independent, and know their number as `get_group_id(0) + get_global_offset(0) / GROUP_SIZE`.
    """
    if not is_too_long(traits, operations):
        return groups
    units = traits.compute_units
    return units * max(1, groups * _OPERATIONS_PER_UNIT // operations)
