"""From a graph's structure to a schedule: rewrite, fuse, order. The result is cached.

The cache's key is the graph's outline. The first graph of an outline is planned as it is. If another comes with other
numbers, it is planned with symbols for them, and that plan is bound to each later graph that passes its guards.
Either way the schedule is the same.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from operator import itemgetter

from clarray.ops.ir import symbols
from clarray.ops.ir.elementwise import Map
from clarray.ops.ir.graph import is_generated
from clarray.ops.ir.node import DATA, NEVER, SCALAR, Node
from clarray.ops.ir.primitives import Reshape, Roll, View
from clarray.ops.library.assembly import Pad
from clarray.ops.library.gather import Gather
from clarray.ops.rewrite import rules
from clarray.ops.schedule import precision
from clarray.ops.schedule.fusion import Group, fuse
from clarray.ops.schedule.lowering import lower
from clarray.ops.schedule.steps import Output, Schedule, Stage, Step
from clarray.ops.tracing.draft import Draft
from clarray.ops.tracing.skeleton import Numbers
from clarray.ops.tracing.trace import Entry, Interest, Outline, Structure

_PLAIN_PLANS = 1

_seen: set[int] = set()  # one for all outlines, or a long loop that runs twice would have most of its schedules kept


def schedule(structure: Structure, rewrite: bool, note_plan: Callable[[], None]) -> Schedule:
    """`note_plan` is called if a plan has to be built."""
    return _plans(structure.outline, rewrite)(structure.numbers, note_plan)


@lru_cache(maxsize=512)
def _plans(outline: Outline, rewrite: bool) -> symbols.Parameterised[Schedule]:
    return symbols.Parameterised(partial(_plan, outline, rewrite), _PLAIN_PLANS, _seen)


def _plan(outline: Outline, rewrite: bool, note_plan: Callable[[], None], numbers: Numbers) -> Schedule:
    note_plan()
    planned = planned_afresh(outline, rewrite, numbers)
    if not symbols.has_symbols(numbers):
        return planned
    changing = planned.numbers, planned.inputs, planned.flops, planned.total_bytes
    steps, inputs, flops, total = symbols.present_values(changing)
    stages = tuple(map(Stage.bound, planned.stages, steps))
    template = replace(planned, stages=stages, inputs=inputs, flops=flops, total_bytes=total)
    return symbols.apply(template.bound, *changing)


def planned_afresh(outline: Outline, rewrite: bool, numbers: Numbers) -> Schedule:
    entries = outline.entries(numbers)
    draft = Draft(outline, entries)
    slots = {node: index for index, node in enumerate(draft.nodes)}
    for phase in rules.PHASES if rewrite else ():
        draft.rewrite(phase)
    flops = sum(node.op.flops(node) for node in draft.order())
    draft.rewrite(rules.LOWERING)
    order = draft.order()
    for node in order:
        slots.setdefault(node, len(slots))

    required = {draft.nodes[index] for index in draft.outputs} | _worth_keeping(order, draft, entries)
    groups = fuse(order, required)
    last_read = {node: stage for stage, group in enumerate(groups) for node in group.sources}
    stored = [[root for root in group.roots if root in required or root in last_read] for group in groups]
    made_at = {node: -1 for node in order if node.op is DATA}
    made_at.update((node, stage) for stage, roots in enumerate(stored) for node in roots)
    needed_until = _needed_until(entries, draft, made_at, last_read)

    def step_of(stage: int, group: Group) -> Step:
        return lower(group, stored[stage], slots, lambda node: needed_until[node] <= stage)

    resolves = defaultdict(list)
    for index, node in enumerate(draft.nodes):
        if node in made_at and entries[index][0] is not DATA:
            resolves[made_at[node]].append((index, slots[node]))
    stages = []
    upcoming: dict[int, int] = {}
    for stage, group in reversed(list(enumerate(groups))):
        step = step_of(stage, group)
        touched = (*step.reads, *(output.slot for output in step.outputs))
        stages.append(
            Stage(
                step,
                tuple(sorted(resolves[stage], key=itemgetter(1))),
                tuple((slot, upcoming.get(slot)) for slot in touched),
            )
        )
        upcoming.update(dict.fromkeys(step.reads, stage))
    passed_over = {node for node in order if isinstance(node.op, Map) and node not in made_at}
    writes = ((group.roots[-1], group, stage) for stage, group in enumerate(groups) if group.written)
    in_place = {node for node, group, stage in writes if needed_until[group.stored_as(node.inputs[0])] <= stage}
    inputs = tuple(Output(slots[node], node.shape, node.dtype) for node in order if node.op is DATA)
    return Schedule(
        stages=tuple(reversed(stages)),
        slots=len(slots),
        inputs=inputs,
        first_uses=tuple((value.slot, upcoming[value.slot]) for value in inputs if value.slot in upcoming),
        needed_until={slots[node]: NEVER if node in required else needed_until.get(node, -1) for node in made_at},
        known=tuple(resolves[-1]),
        resolved=tuple(index for pairs in resolves.values() for index, _ in pairs),
        traced_slots=frozenset(slots[node] for node in draft.nodes if node in made_at),
        scalars=tuple(node.value for node in order if node.op is SCALAR),
        left_lazy=tuple(i for i in sorted(draft.held) if draft.nodes[i] in passed_over),
        rewrites=tuple(draft.applied),
        flops=flops,
        total_bytes=sum(node.nbytes for node in made_at if node not in in_place),
        needs_double=any(map(precision.needs_double, order)),
    )


def _worth_keeping(order: list[Node], draft: Draft, entries: list[Entry]) -> set[Node]:
    """The values that the user still holds and that are better stored than computed again.

    An elementwise value stays lazy the first time, if that keeps little else alive. So a named
    intermediate costs no memory, while the state of a loop is stored at every step.
    """
    interest = {draft.nodes[index]: entries[index][-1] for index in sorted(draft.held)}
    outputs = {draft.nodes[index] for index in draft.outputs}
    keep: set[Node] = set()
    anchors: dict[Node, set[Node]] = {}  # the stored values from which a node would be computed again
    work: dict[Node, int] = {}
    for node in order:
        if is_generated(node):
            anchors[node], work[node] = set(), 0
            continue
        if isinstance(node.op, Roll | Pad):  # what it reads gets stored, and then it costs no more than a view
            source = node.inputs[0].inputs[0] if isinstance(node.inputs[0].op, View) else node.inputs[0]
            anchors[node], work[node] = {node if node in interest else source}, 0
            continue
        if isinstance(node.op, Map | View | Reshape):
            anchors[node] = set().union(*(anchors[source] for source in node.inputs))
            own = node.op.cost if isinstance(node.op, Map) else 0
            work[node] = own + max(work[source] for source in node.inputs)
            if node not in interest:
                continue
            kept_alive = sum(anchor.nbytes for anchor in anchors[node] if anchor not in interest)
            trivial = work[node] <= (0 if anchors[node] else 4)
            if trivial or (interest[node] == Interest.HELD and 2 * kept_alive < node.nbytes):
                if node not in outputs:  # a pending gather would keep its table alive, and be made again for each use
                    keep.update(anchor for anchor in anchors[node] if isinstance(anchor.op, Gather))
                continue
        if node in interest and node.op is not DATA:
            keep.add(node)
        anchors[node], work[node] = {node}, 0
    return keep


def _needed_until(
    entries: list[Entry], draft: Draft, made_at: dict[Node, int], last_read: dict[Node, int]
) -> dict[Node, int]:
    """The last stage for which each stored value must stay intact.

    That includes the user's own graph, not only the rewritten one: if a run stops half way, every
    node that is still pending must find its inputs unchanged.
    """
    until = dict(last_read)
    reachable = [NEVER if entry[-1] else -1 for entry in entries]
    for index in reversed(range(len(reachable))):
        node = draft.nodes[index]
        until[node] = max(until.get(node, -1), reachable[index])
        op, sources, _, _, interest = entries[index]
        # Meanwhile another thread may take a view of a view, which refers to the source and not to this node.
        is_seen_through = interest and isinstance(op, View | Reshape | Roll)
        pending_until = NEVER if is_seen_through else min(made_at.get(node, NEVER), reachable[index])
        for source in sources:
            reachable[source] = max(reachable[source], pending_until)
    return until
