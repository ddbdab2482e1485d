"""Graphs that the planner once got wrong."""

from support import check, sample


def test_joining_pieces_that_are_all_computed_in_place(budgets):
    check(lambda xp, x: xp.concatenate([x + 1, x * 2]), sample(700))
