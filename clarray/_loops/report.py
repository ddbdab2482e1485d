"""What became of each loop of a compiled function, by line."""

import linecache
from collections.abc import Iterator
from typing import NamedTuple

from clarray._loops.functions import CompiledFunction, why
from clarray._loops.regions import CompiledRegion
from clarray._loops.variants import Variant, Way
from clarray.ops.loops.operands import Place
from clarray.ops.loops.tree import Body, For, While, walk


class _Entry(NamedTuple):
    file: str
    line: int
    text: str
    verdict: str


def _grounds(loop: For) -> str:
    verdict = loop.verdict
    given = [cell.name for cell in verdict.reductions] + [base.name for base in verdict.array_reductions]
    names = [f"`{name}`" for name in given if name.isidentifier()]
    reduction = f"a reduction into {' and '.join(dict.fromkeys(names))}" if names else "a reduction"
    if verdict.is_trusted:
        return f"by the word of `prange`, with {reduction}" if names else "by the word of `prange`"
    return reduction if verdict.reductions or verdict.array_reductions else "its iterations are independent"


def _verdict(loop: For | While, steps: set[Place], inside_steps: set[Place]) -> str:
    if isinstance(loop, While):
        return "serial: it is a `while` loop"
    is_shared = loop.place in steps
    if is_shared and not loop.is_parallel and loop.verdict.skew is not None:
        return "parallel: it forms a wavefront with its inner loop"
    if is_shared and (loop.is_parallel or loop.verdict.array_reductions):
        return f"parallel: {_grounds(loop)}"
    if is_shared and not loop.is_parallel and loop.kind != "array":
        return f"parallel: in several passes, since {loop.verdict.obstacle}"
    if not loop.is_parallel:
        return f"serial: {loop.verdict.obstacle}"
    where = "inside a parallel loop" if loop.place in inside_steps else "too short or too deep to be worth sharing"
    return f"could be parallel ({_grounds(loop)}), but is {where}"


def _of_variant(variant: Variant, body: Body) -> Iterator[_Entry]:
    steps = [each for each in walk(body) if isinstance(each, For) and each.is_step]
    inside = {each.place for step in steps for each in walk(step.body) if isinstance(each, For)}
    shared = {place for step in steps for place in (step.place, *step.joined)}
    seen: set[Place] = set()
    for loop in (each for each in walk(variant.program.body) if isinstance(each, For | While)):
        if loop.place not in seen:
            seen.add(loop.place)
            yield _Entry(loop.place.file, loop.place.line, loop.place.text, _verdict(loop, shared, inside))


def of_region(region: CompiledRegion, devices: dict[str, None]) -> Iterator[_Entry]:
    for variant in (each for known in region.variants.values() for each in known if isinstance(each, Variant)):
        way = variant.last_way
        if not isinstance(way, Way):
            continue
        if way.plan:
            devices[f"on {variant.backend.name}"] = None
        elif way.is_serial:
            devices[f"not on {variant.backend.name}, since too little of the work is parallel"] = None
            continue
        else:
            devices[f"not on {variant.backend.name}, which has no kernels for it"] = None
        yield from _of_variant(variant, way.plan.kernel.outline.body if way.plan else [])


def _of_function(function: CompiledFunction, devices: dict[str, None], seen: set[CompiledFunction]) -> Iterator[_Entry]:
    if function in seen:
        return
    seen.add(function.prepared())
    host, file = function.host, function.function.__code__.co_filename
    for region in (function.whole, *host.regions):
        yield from of_region(region, devices)
    for number, reason in host.reasons.items():
        line = host.regions[number].region.statements[0].lineno
        yield _Entry(file, line, linecache.getline(file, line).strip(), f"in Python: {why(reason)}")
    for callee in host.callees.values():
        yield from _of_function(callee, devices, seen)


def of(function: CompiledFunction) -> str:
    devices: dict[str, None] = {}
    entries = sorted(set(_of_function(function, devices, set())))
    name, own_file = function.function.__name__, function.function.__code__.co_filename
    if not devices and not entries:
        return f"{name} has run no kernel of its own: it has not been called, or has only whole-array operations"
    lines = [f"{name} ran {'; '.join(devices) or 'in Python'}"]
    for file, line, text, verdict in entries:
        lines += [f"line {line}{f' of {file}' * (file != own_file)}: {text}", f"    {verdict}"]
    return "\n".join(lines)
