"""The planner, as backends call it."""

from functools import partial

from clarray.backends import profiling
from clarray.backends.support import options
from clarray.ops.schedule import planner
from clarray.ops.schedule.steps import Schedule
from clarray.ops.tracing.trace import Structure

_count_plan = partial(profiling.count, "plans")


def schedule_of(structure: Structure, may_rewrite: bool = True) -> Schedule:
    return planner.schedule(structure, may_rewrite and options.current().rewrites, _count_plan)
