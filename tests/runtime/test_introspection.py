"""Reference counts and frames are each read in one module. These fail on a Python where they mean something else."""

import re
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from support import ROOT

from clarray.backends.support import frames
from clarray.ops.ir import references

REPEATS = range(300)  # enough for the interpreter to specialise the code


def test_counts_see_each_further_reference():
    for _ in REPEATS:
        items = [object(), object(), object()]
        name, pair = items[1], (items[2], items[2])
        assert [count - references.LISTED for count in references.counts(items)] == [0, 1, 2]
        del name, pair
        assert set(references.counts(items)) == {references.LISTED}


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def others(self):
        return references.beyond_one_name(self)


@pytest.mark.parametrize("kind", [Slotted, SimpleNamespace])
def test_a_local_variable_shares_an_attribute(kind):
    for _ in REPEATS:
        holder = kind(value=object())
        assert references.is_only_at(holder, "value")
        name = holder.value
        assert not references.is_only_at(holder, "value")
        del name
        assert references.is_only_at(holder, "value")


def test_a_local_variable_shares_an_entry():
    for _ in REPEATS:
        holder = {(0, 1): object()}
        assert references.is_only_in(holder, (0, 1))
        name = holder[0, 1]
        assert not references.is_only_in(holder, (0, 1))
        del name


def test_a_method_sees_a_second_reference_to_its_object():
    for _ in REPEATS:
        one = Slotted(None)
        alone = one.others()
        holder = Slotted(one)
        shared = one.others()
        assert (alone, shared) == (0, 1)
        del holder


def test_a_frame_tells_its_place_and_parameters():
    def ask():
        return frames.caller(), frames.caller(2), frames.up_to_user()

    def middle(out, other=None):
        inner, outer, path = ask()
        assert (inner.module, inner.function, inner.line) == (__name__, "middle", (__file__, sys._getframe().f_lineno))
        assert inner.qualified_name.endswith("<locals>.middle")
        assert [outer.function, path[-1].function] == [test_a_frame_tells_its_place_and_parameters.__name__, "ask"]
        assert inner.parameter_holding(out, frozenset(("out", "other"))) == "out"
        assert inner.parameter_holding(path, frozenset(("out", "path"))) is None

    middle(object())


def test_a_call_that_opens_a_block_is_told_from_others():
    def ask():
        answers.append(frames.caller().is_opening_a_block())
        return nullcontext()

    for _ in REPEATS:
        answers = []
        ask()
        kept = ask()
        with ask(), ask() as _, kept:
            pass
        assert answers == [False, False, True, True]


def test_a_call_is_told_from_an_assignment():
    class Target:
        def __setitem__(self, key, value):
            answers.append(frames.caller().may_be_calling("setitem"))

    from operator import setitem

    compiled = SimpleNamespace(setitem=setitem)
    for _ in REPEATS:
        answers, target = [], Target()
        compiled.setitem(target, 0, 0)
        target[0] = 0
        assert answers == [True, False]


@pytest.mark.parametrize(
    ("pattern", "reader"),
    [
        (r"getrefcount", "ops/ir/references.py"),
        (
            r"(_getframe|currentframe)\(|inspect\.stack|walk_stack|\.f_(back|code|globals|locals)",
            "backends/support/frames.py",
        ),
    ],
)
def test_no_other_module_reads_them(pattern, reader):
    paths = {path.resolve() for top in ("clarray", "backends", "ops") for path in (ROOT / top).rglob("*.py")}
    paths -= set((ROOT / "clarray/accel").resolve().rglob("*.py"))  # it runs before clarray is imported
    found = [path for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))]
    assert sorted(path.relative_to(ROOT.resolve()).as_posix() for path in found) == [reader]


def test_a_frame_knows_whether_it_could_notice_an_exception():
    def ask():
        return frames.caller().is_handling

    def answers():
        found = [not each for each in (not ask(),)]  # from Python 3.12 on, this has a handler of its own
        try:
            found.append(ask())
        finally:
            pass
        with open(__file__):
            found.append(ask())
        return [*found, ask()]

    assert answers() == [False, True, True, False]
