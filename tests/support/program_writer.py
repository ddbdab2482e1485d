"""Random programs, as lines of Python that run on NumPy and on clarray.

All values are small whole numbers, so every result is exact in any order of evaluation.
"""

import random
from math import prod

import numpy as np


def random_slice(rng, extent, length):
    if length == extent and rng.random() < 0.7:
        return ":"
    step = rng.choice([each for each in (1, 1, 1, 1, -1, 2, -3) if abs(each) * (length - 1) < extent])
    reach = abs(step) * (length - 1)
    low = rng.randint(0, extent - 1 - reach)
    return f"{low}:{low + reach + 1}:{step}" if step > 0 else f"{low + reach}:{low - 1 if low else ''}:{step}"


def with_axis(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


def names(xp, evaluate=lambda *arrays: None, look=lambda array: None):
    """What a program may use. `own` gives an array in C order, so that both libraries agree on what is a view."""
    return {"xp": xp, "np": np, "own": lambda x: xp.array(x, order="C"), "evaluate": evaluate, "look": look}


def arrays_in(scope):
    return [name for name in scope if name.startswith("v")]


class Writer:
    """Writes a program while running it on NumPy, which tells the shapes. Axes are about `edge` long."""

    def __init__(self, seed, edge):
        self.rng = rng = random.Random(seed)
        self.edge, self.dtype = edge, rng.choice(["i8", "i8", "i4", "f8", "f8", "c16"])
        self.lines, self.scope = [], names(np)
        n, m = rng.randint(edge // 2 + 1, edge), rng.randint(2, edge)
        for shape in rng.sample([(n, n), (n, n), (n, m), (m, n), (2, n, n), (3, 2, n), (n * n,), (n,)], 3):
            values = f"np.random.default_rng({len(self.lines)}).integers(-3, 4, {shape})"
            self.add(f"{self.new_name()} = xp.asarray({values}, '{self.dtype}')")

    def program(self):
        for _ in range(self.rng.randint(4, 16)):
            self.add(self.statement())
            if self.dtype[0] != "i" and max(abs(self.scope[name]).max() for name in arrays_in(self.scope)) > 1e4:
                return self.lines[:-1]  # floats would soon round
        return self.lines

    def add(self, line):
        exec(line, self.scope)
        self.lines.append(line)

    def new_name(self):
        return f"v{len(self.lines)}"

    def some_name(self):
        return self.rng.choice(arrays_in(self.scope))

    def shape_of(self, text):
        return eval(text, self.scope).shape

    def sliced(self, text, lengths):
        slices = [random_slice(self.rng, n, m) for n, m in zip(self.shape_of(text), lengths, strict=True)]
        return f"{text}[{', '.join([*slices, '...'])}]"

    def part(self, name):
        lengths = [self.rng.choice([n, self.rng.randint(1, n)]) for n in self.shape_of(name)]
        return self.sliced(name, lengths) + self.rng.choice(["", "", ".T[...]"])

    def window(self, shape):
        """A view of some array, broadcast if none is large enough."""
        for _ in range(4):
            text = self.some_name() + self.rng.choice(["", "", ".T"])
            if (extra := len(self.shape_of(text)) - len(shape)) > 0:
                text += f"[{'-1, ' * extra}...]"
            own = self.shape_of(text)
            text = self.sliced(text, [m if m <= n else 1 for n, m in zip(own[::-1], shape[::-1], strict=False)][::-1])
            if self.shape_of(text) == shape:
                return text
        return f"xp.broadcast_to({text}, {shape})"

    def expression(self, shape, depth=2):
        rng, dtype = self.rng, repr(self.dtype)
        if depth == 0 or rng.random() < 0.15:
            return self.window(shape)

        def e(shape=shape):
            return self.expression(shape, depth - 1)

        forms = [
            lambda: f"({e()} + {e()})",
            lambda: f"({e()} * {rng.randint(-2, 3)} - {e(shape[1:])})",
            lambda: f"({rng.randint(-2, 3)} * {e()})",
            lambda: f"xp.where({e()}.real > 0, {e()}, 2)",
            lambda: f"{e(shape[::-1])}.T",
            lambda: f"{e((prod(shape),))}.reshape({shape})",
            lambda: f"{e((*shape, 3))}.sum(-1, {dtype})",
            lambda: f"xp.full({shape}, 2, {dtype})",
        ]
        if self.dtype != "c16":
            forms += [lambda: f"({e()} % 5).astype('f4').astype({dtype})", lambda: f"{e((2, *shape))}.max(0)"]
        if self.dtype == "f8":
            forms += [lambda: f"xp.rint(xp.exp({e()} % 3))"]
        if shape:
            axis = rng.randrange(len(shape))
            n, cut = shape[axis], rng.randint(0, shape[axis])
            pieces = [with_axis(shape, axis, each) for each in (cut, n - cut) if each]
            total, lost = f"t.sum({axis}, {dtype}, keepdims=True)", ":, " * axis + "None"
            forms += [
                lambda: self.sliced(e(with_axis(shape, axis, n + 3)), shape),
                lambda: f"xp.concatenate([{', '.join(map(e, pieces))}], {axis})",
                lambda: f"({e()} + xp.arange({shape[-1]}, dtype={dtype})[::-1])",
                lambda: f"(lambda t: t - t.sum({axis}, {dtype}, keepdims=True))({e()})",
                lambda: f"(lambda t: t + (t - {total}).sum({axis}, {dtype}, keepdims=True) + {total})({e()})",
                lambda: f"(lambda t: t.sum(-1, {dtype}) - (t * {e((*shape, 5))}).sum(-1, {dtype}))({e((*shape, 5))})",
                lambda: f"(lambda t: t[..., None] * 2 - t.sum({axis}, {dtype})[{lost}, ..., None])({e()})[..., 0]",
                lambda: f"(lambda t: xp.roll(t, 1, {axis}) - xp.roll(t, -1, {axis}))({e()})",
                lambda: f"{e()}.take({rng.choices(range(n), k=n)}, {axis})",
                lambda: f"{e()}.cumsum({axis}, {dtype})",
            ]
        if shape and max(shape) <= 2 * self.edge:
            k = rng.randint(1, self.edge)
            left, right = ((*shape[:-1], k), (k, shape[-1]))
            forms += [lambda: f"({e(left)} @ {e(right)})"] * 3
            forms += [lambda: f"{e((*shape, shape[-1]))}.diagonal(0, -2, -1)"] * (len(shape) == 1)
        return rng.choice(forms)()

    def change(self, name):
        rng, part = self.rng, self.part(name)
        target, sign = rng.choice([(part, "="), (part, "+="), (part, "-="), (name, "+="), (name, "=")])
        value = self.expression(self.shape_of(target), rng.randint(0, 2))
        return f"{target} {sign} own({value})"  # NumPy itself gets some overlapping copies wrong

    def statement(self):
        rng, name, new = self.rng, self.some_name(), self.new_name()
        shape, held = self.shape_of(name), arrays_in(self.scope)
        rows = rng.choice([n for n in range(1, 20) if prod(shape) % n == 0])
        times = rng.choice([3, 6, 40]) if self.dtype[0] == "i" else 2
        forms = [
            *[lambda: f"{new} = own({self.expression(shape, rng.randint(0, 3))})"] * 4,
            *[lambda: self.change(name)] * 4,
            *[lambda: f"del {name}"] * 2 * (len(held) > 1),
            *[lambda: f"evaluate({', '.join(rng.choices(held, k=3))})"] * 2,
            lambda: f"{new} = {self.part(name)}",
            lambda: f"{new} = {name}.reshape({rows}, -1)",
            lambda: f"{new} = own({self.expression(shape[1:])})",
            lambda: f"look({self.expression(shape, 1)})",
            lambda: f"for _ in range({times}): {self.change(name)}; {self.change(self.some_name())}",
        ]
        return rng.choice(forms)()
