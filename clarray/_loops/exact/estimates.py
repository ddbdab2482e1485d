"""How large a loop is for the sizes of a call, by which a caller judges whether to compile it."""

from typing import NamedTuple

from clarray._loops.exact.inputs import Inputs
from clarray._loops.variants import Variant
from clarray.backends.host.interpreter import INTERPRETER
from clarray.ops.loops.mapping.costs import cost_of
from clarray.ops.loops.prover import is_met
from clarray.ops.loops.sizes import GUESSED_COUNT, Sizes
from clarray.ops.loops.tree import Body, For, Store, While, bodies_of, walk

_GUESSED_TURNS = 8  # of an inner `while` loop


class Estimate(NamedTuple):
    """If the loop is a `while` loop, the counts are those of one turn."""

    turns: float  # of the user's innermost loops
    steps: float  # statements on arrays or elements, each of which would be a launch
    work: float  # simple operations
    is_parallel: bool
    reads_values: bool  # as plain Python it would bring elements to the host, say to branch on them
    device: str = ""  # "gpu", "cpu", or "host" for the interpreter
    has_own: bool = False  # whether it works on clarray's arrays
    saved_bytes: int = 0  # that must be copied, so that a run can be undone

    def on(self, inputs: Inputs, variant: Variant) -> "Estimate":
        spans = [inputs.spans[k] for k in variant.written] if variant.failures else []
        return self._replace(
            device="host" if variant.backend is INTERPRETER else "gpu" if variant.is_on_gpu else "cpu",
            has_own=inputs.has_own,
            saved_bytes=sum(span.size * span.dtype.itemsize for span in spans),
        )


def _counted(body: Body, sizes: Sizes, guess: int) -> tuple[float, float]:
    """Turns and steps."""
    turns = steps = 0.0
    for each in body:
        if isinstance(each, Store) or (isinstance(each, For) and each.kind == "array"):
            steps += 1
        elif isinstance(each, For | While):
            count = sizes.count(each.count) if isinstance(each, For) else guess
            inner_turns, inner_steps = _counted(each.body, sizes, _GUESSED_TURNS)
            turns, steps = turns + count * max(inner_turns, 1), steps + count * max(inner_steps, 1)
        elif inner := [_counted(part, sizes, guess) for part in bodies_of(each)]:
            turns, steps = turns + max(part[0] for part in inner), steps + max(part[1] for part in inner)
    return turns, steps


def estimate(variant: Variant, steering: tuple[int, ...]) -> Estimate | None:
    """None if a guard fails."""
    program, sizes = variant.program, Sizes(variant.given(steering))
    if not all(is_met(guard, sizes) for guard in program.guards):
        return None
    own = (each for each in walk(program.body) if isinstance(each, While) or getattr(each, "kind", "") == "range")
    outermost = next(own, None)
    work = cost_of(program.body).typical(sizes) / (GUESSED_COUNT if isinstance(outermost, While) else 1)
    is_parallel = isinstance(outermost, For) and outermost.is_parallel
    return Estimate(*_counted(program.body, sizes, 1), work, is_parallel, program.reads_values)  # type: ignore[attr-defined]
