"""For the tests of `jit`: counting traces and replays, and writing functions that use the state around them."""

import pkgutil
import random
import textwrap


def counted(monkeypatch, path):
    """A list that grows by one at each call of the function."""
    calls, function = [], pkgutil.resolve_name(path)
    monkeypatch.setattr(path, lambda *args: calls.append(1) or function(*args))
    return calls


# A program's state, with `f(x, s, n, items)` at its end. `look()` gives all that `f` could have changed.
_PROGRAM = """
import collections, dataclasses, enum, functools, itertools, math, operator, random, types
import numpy as np
import clarray as ca

RATE, CLOCK, TABLE, LOG, SEEN = 0.5, 0.0, {{"a": 1.0, "b": [2.0, 3.0]}}, [], set()
HOST, DEVICE, RECENT = np.arange(4.0), ca.arange(4.0), collections.deque(maxlen=2)
state, tally = types.SimpleNamespace(x=ca.zeros(4), gain=2.0, last=None), collections.defaultdict(int)
settings = types.ModuleType("settings")
settings.level = 1.0
ticks, dice, host_rng = itertools.count(), random.Random(1), np.random.default_rng(1)
Pair = collections.namedtuple("Pair", "low high")
pair = Pair(1.0, 2.0)

class Mode(enum.Enum):
    SLOW, FAST = 1.0, 2.0

mode = Mode.SLOW

@dataclasses.dataclass
class Body:
    mass: float = 1.0
    steps: int = 0

class Base:
    shift = 1.0
    def __call__(self, v):
        return v + self.shift

class Model(Base):
    def __init__(self):
        self.weight, self.time, self.noise = 3.0, 0.0, dice.random()
    @property
    def doubled(self):
        return 2 * self.weight
    def apply(self, v):
        return super().__call__(v) * self.weight
    def advance(self, dt):
        self.time += dt
    def report(self):
        print(self.weight)

class Slotted:
    __slots__ = ("value",)

body, model, slotted = Body(), Model(), Slotted()
slotted.value = 1.0

def helper(v, by=2.0):
    return v * RATE + by

helper.calls = 0

@functools.lru_cache(maxsize=4)
def cached(k):
    return k * RATE

def make():
    offset, count = 1.0, 0
    def move():
        nonlocal offset
        offset += 1
    def bump():
        nonlocal count
        count += 1
        return count
    def f(x, s, n, items):
        global CLOCK
        r = 1.0
{body}
        return x * r, r, s
    return f, move, lambda: count

f, move, counter = make()

def look():
    return [
        CLOCK, TABLE, LOG, sorted(SEEN), HOST, DEVICE, list(RECENT), vars(state), dict(tally), settings.level,
        vars(body), vars(model), Base.shift, slotted.value, helper.calls, counter(),
    ]
"""
# Statements that a replay can take the place of.
PURE = (
    "r += RATE", "r *= TABLE['a'] + sum(TABLE['b'])", "r += len(LOG) + len(SEEN)", "r += HOST[1]", "x = x + DEVICE",
    "r += state.gain", "r += getattr(state, 'extra', 0.0)", "r += settings.level", "r += pair.high", "r += offset",
    "r += mode.value", "r += body.mass", "r = model.apply(r)", "r += model.doubled", "r = model(r)", "x += s",
    "r += slotted.value", "r = helper(r)", "r += functools.partial(helper, by=3.0)(s)", "r += cached(2)", "r += s * n",
    "r += math.floor(s) + math.copysign(1, s)", "r += s if s > 0 else n", "r += np.sqrt(abs(s))", "r += 1 / s",
    "unused = n % s", "r += sum(k * s for k in range(n))", "r += items[0]", "r += type(s) is float",
    "r += np.isscalar(s) + isinstance(s, np.generic)", "r += Body(s).mass", "r += Pair(s, n).low",
    "r += dataclasses.replace(body, steps=n).mass", "r += {1: 2.0}.get(n, 3.0)",
    "own = [s]; own.append(n); r += own[1]",
    "try:\n    r += 1 / s\nexcept ZeroDivisionError:\n    r = 7.0",
    "try:\n    r += TABLE['c']\nexcept KeyError:\n    pass", "if n == 2:\n    raise ValueError(f'bad {n}')",
    "import math as m\nr += m.pi", "r += functools.reduce(operator.add, TABLE['b'])",
)  # fmt: skip
# And those that it cannot, at least for some values.
IMPURE = (
    "CLOCK += s", "LOG.append(s)", "LOG.append((n, [s]))", "SEEN.add(n)", "TABLE['a'] = s", "TABLE[n] = 1",
    "HOST[0] += s",
    "DEVICE[...] += x", "state.x += x", "state.last = s", "state.last = x", "state.extra = 1.0", "tally[n] += 1",
    "settings.level += 1", "body.steps += 1", "model.advance(s)", "Base.shift = 2.0", "slotted.value = s",
    "helper.calls += 1", "r += bump()", "r += next(ticks)", "r += dice.random()", "r += host_rng.random()",
    "RECENT.append(s)", "items.append(s)", "items[0] = n", "if s < 0:\n    LOG.append(1)", "r += float(x[0])",
    "setattr(state, 'ga' + 'in', s)", "vars(body)['mass'] = s", "globals()['CLOCK'] += 1", "model.report()",
    "if n == 1:\n    state.x += x\n    raise KeyError(n)", "state.last = Body(s)",
)  # fmt: skip
# What the program may do between two calls.
_CHANGES = (
    "RATE += 1", "TABLE['a'] += 1", "TABLE['b'].append(1.0)", "TABLE['c'] = 5.0", "LOG.append(0)", "SEEN.add(9)",
    "HOST[1] += 1", "DEVICE += 1", "state.gain += 1", "state.extra = 4.0", "settings.level += 1", "pair = Pair(0, 5.0)",
    "move()", "mode = Mode.FAST", "body.mass += 1", "model.weight += 1", "Base.shift += 1", "model.shift = 9.0",
    "slotted.value += 1", "helper.__defaults__ = (5.0,)", "cached.cache_clear()", "model.apply = abs",
    "Model.doubled = 1.5", "sum = lambda values: 1.0", "helper.__code__ = (lambda v, by: v).__code__",
)  # fmt: skip


def program(statements):
    return _PROGRAM.format(body=textwrap.indent("\n".join(statements), " " * 8))


def random_statements(seed, impure):
    rng = random.Random(seed)
    statements = rng.sample(PURE, 5) + rng.sample(IMPURE, impure)
    return rng.sample(statements, len(statements))


def random_calls(seed):
    """Lines that call `f`, often with the numbers of the call before, and change what it reads."""
    rng, numbers = random.Random(seed), "1.5, 1"
    for change in rng.sample(_CHANGES, len(_CHANGES)):
        if rng.random() < 0.4:
            s = rng.choice(["1.5", "2.5", "-1.0", "0.0", "-0.0", "3", "np.float64(2)", "np.float64(0.25)"])
            numbers = f"{s}, {rng.randrange(4)}"
        yield from (f"result = f(x, {numbers}, items)", change)
