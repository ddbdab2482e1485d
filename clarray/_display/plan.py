"""A plan as a picture of its steps, with each one's kernels below."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import islice, repeat
from typing import Any

import networkx as nx

from clarray._display import layers
from clarray._display.markup import Content, counted, dim, flops, frame, picture, row, shortened, tag
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection
from clarray.backends.support.options import Options
from clarray.ops.ir.sizes import format_bytes
from clarray.ops.plan import Plan
from clarray.ops.schedule.steps import Alias, Call, Schedule, Step

_MOST_STEPS = 40
_COLUMNS, _MOST_LINES = 34, 3  # of a step's operations
_LETTER, _LINE, _PADDING, _BETWEEN_ROWS = 7.3, 16, 8, 30
# Notebooks that strip this handler still have the list of steps to click on.
_OPEN_STEP = (
    "const step = this.closest('.clarray').querySelectorAll('details')[this.dataset.step];"
    "step.open = true; step.scrollIntoView({block: 'nearest'})"
)

Line = tuple[str, str]  # text, and its classes


def _kind(step: Step) -> tuple[str, str]:
    """A name and a colour."""
    if isinstance(step, Alias):
        return "no kernel", "grey"
    if isinstance(step, Call):
        return "custom call", "purple"
    if step.product:
        return "product", "orange"
    return ("reduction", "green") if step.axes else ("elementwise", "blue")


def html(plan: Plan, options: Options) -> str:
    graph, schedule = plan.to_networkx(), plan._schedule
    steps = {f"step {number}": stage.step for number, stage in enumerate(schedule.stages, 1)}
    if not steps:
        return frame(row(tag("b", "Plan"), "nothing to compute"))
    shown = dict(islice(steps.items(), _MOST_STEPS))
    heading = row(
        tag("b", "Plan"),
        tag("span", counted(len(steps), "step")),
        tag("span", f"{format_bytes(sum(graph.nodes[name]['bytes'] for name in steps))} stored"),
        tag("span", flops(plan.flops)) if plan.flops else "",
        dim(f"the first {len(shown)} are shown") if len(shown) < len(steps) else "",
    )
    rewrites = [
        tag("span", name + f" ({times} times)" * (times > 1), css="chip grey")
        for name, times in Counter(plan.rewrites).items()
    ]
    listing = (
        tag("details", _summary(name, step), kernels)
        for (name, step), kernels in zip(shown.items(), _kernels(schedule, options), strict=False)
    )
    read = {source for name in shown for source in graph.predecessors(name)}
    graph.remove_nodes_from([name for name in graph if name not in shown and name not in read])
    return frame(heading, row(dim("Rewrites"), rewrites) if rewrites else "", _drawing(graph, shown), listing)


def _summary(name: str, step: Step) -> Content:
    title = tag("span", name, css=f"key {_kind(step)[1]}")
    source = "" if isinstance(step, Alias) else dim("source")
    return tag("summary", title, tag("span", shortened(step.label, 80), css="code", title=step.label), source)


def _kernels(schedule: Schedule, options: Options) -> Iterator[Content]:
    """For each step, what it would launch."""
    backend = selection.backend_for(options.device)
    if backend is INTERPRETER or (schedule.needs_double and not backend.has_double):
        yield from repeat(dim("The NumPy interpreter runs this plan, with no kernels."))
    from clarray.backends.opencl.rehearsal import rehearse

    for sources, launches in rehearse(backend, options, schedule):
        if launches is not None:
            note = f"{counted(launches, 'launch', 'launches')} on {backend.name}"
        else:
            note = f"On {backend.name}. This step is long or depends on values, so it may launch kernels not shown."
        texts = ([tag("div", name, css="code dim"), tag("pre", text)] for name, text in sources)
        yield [row(dim(note)), texts]


def _lines(name: str, node: dict[str, Any], step: Step | None) -> list[Line]:
    size = format_bytes(node["bytes"])
    if step is None:
        return [(f"{name} · {size}", "dim"), (shortened(node["label"], _COLUMNS), "code")]
    operations = textwrap.wrap(node["label"], _COLUMNS, max_lines=_MOST_LINES, placeholder=" …")
    return [
        (f"{name} · {_kind(step)[0]}" + f" · {size}" * bool(node["bytes"]), "dim"),
        *((line, "code") for line in operations),
        (shortened(f"→ {node['results']}", _COLUMNS), "code dim"),
    ]


def _drawing(graph: "nx.DiGraph[str]", steps: dict[str, Step]) -> Content:
    lines = {name: _lines(name, node, steps.get(name)) for name, node in graph.nodes(data=True)}
    widths = {name: max(len(text) for text, _ in each) * _LETTER + 2 * _PADDING for name, each in lines.items()}
    heights = {name: len(each) * _LINE + _PADDING for name, each in lines.items()}
    width, centres, routes = layers.place(graph, widths)
    tops = [1]
    for number in range(max(number for _, number in centres.values()) + 1):
        tallest = max((heights[name] for name, (_, own) in centres.items() if own == number), default=0)
        tops.append(tops[-1] + tallest + _BETWEEN_ROWS)

    def edge(source: str, reader: str) -> Content:
        (x, first), (centre, _) = centres[source], centres[reader]
        passes = routes[source, reader]
        reach = widths[reader] / 2 - 2 * _PADDING
        entry = centre + max(-reach, min(([x, *passes][-1] - centre) / 2, reach))
        path = f"M{x:.1f} {tops[first] + heights[source]}"
        for number, to in enumerate([*passes, entry], first + 1):
            start, end = tops[number] - _BETWEEN_ROWS, tops[number] - 5
            path += f"V{start}C{x:.1f} {end - 8} {to:.1f} {start + 8} {to:.1f} {end}"
            x = to
        return [tag("path", css="edge", d=path), tag("path", fill="#888", d=f"M{x:.1f} {end + 5}l-3.5-6h7z")]

    def box(name: str) -> Content:
        left, top = centres[name][0] - widths[name] / 2, tops[centres[name][1]]
        colour = _kind(steps[name])[1] if name in steps else "grey"
        parts = [
            tag("title", graph.nodes[name]["label"]),
            tag("rect", css=f"box {colour}", x=left, y=top, width=widths[name], height=heights[name], rx=6),
            *(
                tag("text", text, css=css, x=left + _PADDING, y=top + _LINE * number)
                for number, (text, css) in enumerate(lines[name], 1)
            ),
        ]
        return tag("g", parts, data_step=[*steps].index(name), onclick=_OPEN_STEP) if name in steps else tag("g", parts)

    height = tops[-1] - _BETWEEN_ROWS + 4
    return picture(width, height, "The plan's steps", (edge(*pair) for pair in routes), map(box, graph))
