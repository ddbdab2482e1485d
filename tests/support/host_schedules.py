"""A backend that follows schedules in NumPy: the planner's work, tested with no kernel to compile.

It takes every liberty that a schedule grants. Memory that a result may take over is scrambled, and
a run may stop after any step.
"""

import dataclasses

import numpy as np

from clarray.backends.host.interpreter import HostStorage, Interpreter, convert, through
from clarray.backends.host.planning import schedule_of
from clarray.ops.ir.node import CLOCK, DATA
from clarray.ops.schedule import planner
from clarray.ops.schedule.formula import Reduction
from clarray.ops.schedule.steps import Alias, Call
from clarray.ops.tracing.trace import trace


class ScheduleFollower(Interpreter):
    stops_after = 0  # steps, after which what is left is planned anew; or 0 for never

    def compute(self, nodes, structure):
        outputs = [nodes[index] for index in structure.outputs]
        self._follow(nodes, structure, self.stops_after or None)
        if pending := [node for node in outputs if node.op is not DATA]:
            self._follow(*trace(pending), None)

    def _follow(self, nodes, structure, steps):
        schedule = schedule_of(structure)
        scalars = {index: nodes[index].value for index in schedule.scalars}
        slots = {each.slot: nodes[each.slot].value for each in schedule.inputs}
        waiting = {index: nodes[index] for index in schedule.resolved}
        for index in schedule.left_lazy:
            nodes[index].recomputed = True
        nodes.clear()
        for index, slot in schedule.known:
            waiting.pop(index).resolve(self.store(slots[slot].array, slots[slot].dtype))
        for step, resolves, next_uses in schedule.stages[:steps]:
            values = [np.array(value, order="C") for value in _results(step, slots, scalars)]
            for output, value in zip(step.outputs, values, strict=True):
                assert (value.shape, value.dtype) == (output.shape, output.dtype)
                slots[output.slot] = HostStorage(self, value, output.dtype)
                if output.reuses is not None:
                    assert slots[output.reuses].array.nbytes == value.nbytes
                    slots[output.reuses].array[...] = 77
            shared = set()
            for index, slot in resolves:
                value = slots[slot]
                waiting.pop(index).resolve(self.store(value.array, value.dtype) if slot in shared else value)
                shared.add(slot)
            for slot, stage in next_uses:
                if stage is None:
                    slots.pop(slot, None)
        assert steps or not waiting


def _read(access, slots):
    reach = access.index_map.footprint(tuple(map(range, access.shape)))
    if access.slot is None:
        first = access.index_map.start[0] - reach[0].start
        return through(
            np.arange(reach[0].start, reach[0].stop), access.index_map._replace(start=(first,)), access.shape
        )
    source = slots[access.slot].array
    assert source.shape == access.source_shape
    assert all(span.start >= 0 and span.stop <= extent for span, extent in zip(reach, source.shape, strict=True))
    return through(source, access.index_map, access.shape)


def _results(step, slots, scalars):
    if isinstance(step, Alias):
        return [slots[step.reads[0]].array.reshape(step.outputs[0].shape)]
    if isinstance(step, Call):
        return step.op.on_host(*(_read(each, slots) for each in step.inputs), *(scalars[k] for k in step.scalars))
    loads = [_read(each, slots) for each in step.loads]
    if step.product:
        loads.insert(0, _read(step.product[0], slots) @ _read(step.product[1], slots))
    leaves, numbers, terms = iter(loads), iter(step.scalars), []
    for op, arguments, dtype in step.formula.terms:
        if isinstance(op, str):
            value = scalars[next(numbers)] if op == "scalar" else next(leaves)
            indices = [terms[k] for k in arguments]
            if op.startswith("pad_"):  # NumPy makes the border, around the positions that the indices may read
                places = (np.arange(1, n + 1) for n in value.shape[len(step.shape) :])
                indices = [np.pad(own, 8, op[4:])[at + 8] - 1 for own, at in zip(places, indices, strict=True)]
            if arguments:
                value = value[(*np.indices(step.shape, sparse=True), *indices)]
            for index in indices if op == "pad_constant" else ():
                value = np.where(index < 0, 0, value)
        elif isinstance(op, Reduction):
            elements = np.broadcast_to(terms[arguments[0]], step.shape)
            value = op.combine.function.reduce(elements, step.axes, dtype, keepdims=True)
        else:
            value = op.function(*map(convert, (terms[k] for k in arguments), op.operands))
        terms.append(np.asarray(value, dtype))
    values = [np.broadcast_to(terms[k], step.shape) for k in step.formula.results]
    for place, k in enumerate(step.formula.results):
        if k in step.formula.per_row:
            values[place] = values[place][tuple(map(slice, step.reduced_shape))]
    if step.write:
        result = slots[step.write.targets[0].slot].array.copy()
        for target, value in zip(step.write.targets, values, strict=True):
            through(result, target.index_map, target.shape)[...] = value
        return [result]
    return [value.reshape(output.shape) for value, output in zip(values, step.outputs, strict=True)]


def described(schedule):
    """All that a schedule says, in a form that compares by value."""
    fields = {field.name: getattr(schedule, field.name) for field in dataclasses.fields(schedule)}
    return fields | {"stages": [(_fields_of(step), *rest) for step, *rest in schedule.stages]}


def _fields_of(step):
    return [getattr(step, field.name) for field in dataclasses.fields(step)]


def checked_against_fresh_plans(schedule):
    """`planner.schedule`, which now fails unless a plan that it has bound is the one that it would have made."""

    def checked(structure, rewrite, note_plan):
        found, now = schedule(structure, rewrite, note_plan), CLOCK.now
        if found.template is not found:
            assert described(found) == described(planner.planned_afresh(structure.outline, rewrite, structure.numbers))
        CLOCK.now = now
        return found

    return checked
