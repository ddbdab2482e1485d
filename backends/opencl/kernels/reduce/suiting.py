"""Whether a formula with reductions had better be one kernel or several, and what that kernel keeps between sweeps."""

import operator
from collections.abc import Iterable, Iterator, Sequence

from clarray.backends.opencl.compiler import sweeps
from clarray.backends.opencl.compiler.arguments import Strides
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.kernels.reduce.division import Division, divide
from clarray.backends.opencl.launch.spaces import size_of
from clarray.ops.ir.dtypes import Shape
from clarray.ops.schedule import unfusing
from clarray.ops.schedule.formula import Formula

_LARGE = 1 << 16  # elements. Fewer stay in a cache, and take less time than a launch
_MOST_SERIAL_WORK = 1024  # additions of one work-item, where a GPU has too few of them to be busy
_MOST_UNROLLED = 2048  # likewise, of the code for held terms
_FARTHEST_ON_CPU = 12  # stride, up to which a map would take the same lanes
_HELD_STEP = 4  # a GPU compiles a kernel for each multiple of it
_HELD_ON_GPU: Sequence[int] = range(8, 33, _HELD_STEP)
_HELD_ON_CPU: Sequence[int] = (1 << 10, 1 << 12, 1 << 14)
_HELD_BYTES_ON_CPU = 128 << 10  # of a worker's stack and cache


def is_plain(body: Formula) -> bool:
    """Whether it is one reduction, with nothing after it or beside it."""
    return len(body.reductions) == 1 and body.results == tuple(body.reductions)


def adds_as_alone(
    traits: Traits,
    body: Formula,
    division: Division,
    shape: Shape,
    reduced_shape: Shape,
    strides: Sequence[Strides],
    scratch: int,
) -> bool:
    """Whether each reduction adds in the order that it would in a kernel of its own."""
    strides_of = dict(zip(body.loads, strides, strict=False))
    for piece in unfusing.each_reduction(body):
        own = [strides_of.get(k, (0,) * len(shape)) for k in piece.reads]
        if divide(traits, piece.formula, shape, reduced_shape, own, scratch).order != division.order:
            return False
    return True


def is_quicker_as_one(traits: Traits, body: Formula, division: Division, held: int) -> bool:
    if len(body.sweeps) == 1 and not body.element_results:
        return True
    if len(body.sweeps) > 1 and division.is_split:
        return False
    is_large = _is_large(division)
    if not held and (is_large or traits.is_cpu) and body.worth_keeping(sweep.needs for sweep in body.sweeps):
        return False
    if is_large and body.element_results and not _stores_well(traits, body, division):
        return False
    return traits.is_cpu or division.share * body.cost <= _MOST_SERIAL_WORK or division.groups >= traits.compute_units


def _is_large(division: Division) -> bool:
    return size_of(division.kept) * size_of(division.reduced) > _LARGE


def _stores_well(traits: Traits, body: Formula, division: Division) -> bool:
    """A map runs along its results, and in patches if an operand lies across them. A sweep follows its first load."""
    _, strides = (division.kept + division.reduced)[division.lane]
    touched = {*body.behind(body.sweeps[-1].needs, body.per_row), *body.element_results}
    farthest = max(abs(stride) for k, stride in zip(body.loads + body.results, strides, strict=False) if k in touched)
    return farthest < _FARTHEST_ON_CPU if traits.is_cpu else farthest <= 1


def elements_held(traits: Traits, body: Formula, division: Division) -> int:
    """For how many a work-item keeps terms between sweeps. If for none, it loads and computes them again."""
    if not (terms := sweeps.held_terms(body, traits.is_cpu)):
        return 0
    if traits.is_cpu:
        choices, most = _HELD_ON_CPU, _HELD_BYTES_ON_CPU // sum(max(body.terms[k].dtype.itemsize, 4) for k in terms)
    elif _is_large(division):
        work = body.cost_of([k for sweep in body.sweeps for k in sweep.needs], body.per_row)
        choices, most = _HELD_ON_GPU, min(_room_for(traits, body, _carried(body, terms)), _MOST_UNROLLED // work)
    else:
        return 0
    return next((count for count in choices if count <= most and division.share <= count), 0)


def fetched_at_once(traits: Traits, body: Formula, held: int) -> int:
    """Of a GPU's held elements, in the first sweep: all, so that their loads are under way together, if they fit."""
    loads = {k for k in body.behind(body.sweeps[0].needs, ()) if k in body.loads}
    room = max(_room_for(traits, body, [loads]), 1)
    return next(count for count in range(min(held, room), 0, -1) if held % count == 0)


def elements_certain(division: Division) -> int:
    """So many of a GPU's held elements lie within the row for every worker, and need no test."""
    return operator.index(size_of(division.reduced) // (division.workers * _HELD_STEP)) * _HELD_STEP


def _carried(body: Formula, held: list[int]) -> Iterator[set[int]]:
    """The terms that an element takes from each sweep to the next."""
    parts = [element for element, _ in sweeps.parts_of(body, held)]
    for number in range(1, len(parts)):
        saved = {k for part in parts[:number] for k in part.saved}
        yield saved.intersection(k for part in parts[number:] for k in part.given)


def _room_for(traits: Traits, body: Formula, alive: Iterable[set[int]]) -> int:
    """For how many elements a work-item has registers, beside all else, if each needs these terms in turn."""
    each = max(sum(max(body.terms[k].dtype.itemsize // 4, 1) for k in terms) for terms in alive)
    return (64 if traits.compute_capability else 32) // max(each, 1)
