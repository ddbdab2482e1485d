"""Whether a region could take long enough to pay for starting the device. A rehearsal takes milliseconds to tell."""

import ast
import gc
from collections import deque
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from clarray.accel import definitions, sites
from clarray.accel.elements.syntax import element_loop
from clarray.accel.regions.arrays import SMALL
from clarray.accel.regions.runs import rest_of
from clarray.accel.regions.values import ATOMS, Unsuitable

TIMED_ITERATIONS = 4  # after which a loop's pace is known. The first ones are slowed by their sites
_OPEN_ENDED = 1000  # iterations
_LONG_SECONDS = 0.2
_LARGE = 500_000  # elements. On fewer, an operation is quick unless it pairs those of a long axis with many others
_LONG_AXIS = 2000
_PAIRING = ("convolve", "correlate", "einsum", "kron", "meshgrid", "newaxis", "outer", "tensordot")
_DEPTH, _MOST_ITEMS = 4, 32  # of the containers, objects and functions in which arrays are sought
_PASSED_OVER = (type, ModuleType, list, set, frozenset, deque)


def may_take_long(site: sites.Site, frame: FrameType, variables: dict[str, Any]) -> bool:
    if _seconds_by_the_clock(site) > _LONG_SECONDS:
        return True
    reached = _reached([*variables.values(), *_globals_in(frame.f_code, frame.f_globals)])
    arrays = [each for each in reached if type(each) is np.ndarray and each.size > _LONG_AXIS]
    size = max((each.size for each in arrays), default=0)
    if size > _LARGE or (size > SMALL and _is_over_elements(site.node)):
        return True
    called = (definitions.of_code(each.__code__) for each in reached if type(each) is FunctionType)
    has_long_axis = any(max(each.shape) > _LONG_AXIS for each in arrays)
    return has_long_axis and (_may_pair(site.node) or any(_may_pair(each.node) for each in called if each))


def _seconds_by_the_clock(site: sites.Site) -> float:
    """So far, and for a loop's remaining iterations."""
    if not isinstance(site, sites.Loop) or site.iterations < TIMED_ITERATIONS:
        return site.on_host.seconds
    try:
        left = rest_of(site.running[1]).length
    except Unsuitable:
        left = _OPEN_ENDED
    return site.on_host.seconds + left * site.least_seconds


def _globals_in(code: CodeType, module: dict[str, Any]) -> list[Any]:
    return [module[name] for name in code.co_names if name in module]


def _reached(values: list[Any]) -> list[Any]:
    found: dict[int, Any] = {}
    for _ in range(_DEPTH):
        new = {id(each): each for each in values if type(each) not in ATOMS and id(each) not in found}
        found |= new
        values = [part for each in new.values() if type(each) is not np.ndarray for part in _parts(each)]
    return list(found.values())


def _parts(value: Any) -> list[Any]:
    """The collector lists an object's attributes without running any of the user's code."""
    kind = type(value)
    if kind is FunctionType:
        if not definitions.is_users(value.__code__):
            return []
        return gc.get_referents(*value.__closure__ or ()) + _globals_in(value.__code__, value.__globals__)
    if issubclass(kind, dict):
        return list(islice(dict.values(value), _MOST_ITEMS))
    if kind is list or kind is tuple:
        return list(value[:_MOST_ITEMS])
    return [] if issubclass(kind, _PASSED_OVER) else gc.get_referents(value)[:_MOST_ITEMS]


@lru_cache(maxsize=1024)
def _is_over_elements(node: ast.AST) -> bool:
    if not isinstance(node, ast.For | ast.While) or any(type(each) is ast.Slice for each in ast.walk(node)):
        return False
    return not isinstance(element_loop(node), str)


@lru_cache(maxsize=1024)
def _may_pair(node: ast.AST) -> bool:
    """As `x[:, None] - x` does."""
    for each in ast.walk(node):
        match each:
            case ast.Constant(None) | ast.Call(ast.Attribute(_, "reshape"), [_, ast.Constant(1), *_]):
                return True
            case ast.Attribute(_, name) if name in _PAIRING:
                return True
    return False
