"""Graphs that the planner once got wrong."""

from support import assert_same, check, sample

import clarray as ca
from clarray.ops.schedule import planner


def test_joining_pieces_that_are_all_computed_in_place():
    check(lambda xp, x: xp.concatenate([x + 1, x * 2]), sample(700))


def test_a_view_that_another_thread_takes_during_planning(monkeypatch):
    """It reaches behind the array that it is taken of, to values that had seemed to be nobody's."""
    monkeypatch.setattr("clarray.backends.opencl.executor.lowering._WORTH_OVERWRITING", 0)
    host, schedule, taken = sample((5, 7)), planner.schedule, []
    x = ca.asarray(host)
    turned, x = (x * 2).T.copy(), x + 1

    def interrupted(*arguments):
        taken.append(turned[1:] * 1)
        return schedule(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(planner, "schedule", interrupted)
        ca.evaluate(turned, x)
    assert_same([taken[0], x], [host.T[1:] * 2, host + 1])
