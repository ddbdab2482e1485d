"""Seeded programs of loops, as source text. Their arithmetic is exact, so every order of evaluation must agree."""

import linecache
import random

import numpy as np

_HEAD = """
def program(a, b, v, w, n, m):
    s = 0
    t = 1
"""


class _Writer:
    def __init__(self, seed):
        self.random, self.lines, self.counters = random.Random(seed), [], []

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self):
        """Mostly in range, since a program that fails at once shows little."""
        if not self.counters or self.random.random() < 0.1:
            return self.pick("0", "1", "-1", "-2", "n // 2", "t % 5")
        i = self.pick(*self.counters, self.counters[-1])
        return self.pick(i, i, i, i, i, f"{i} - 1", f"{i} + 1", f"n - 1 - {i}", f"{i} // 2", f"w[{i}] % 5")

    def element(self):
        return self.pick(
            *[f"{x}[{self.index()}, {self.index()}]" for x in "aab"], *[f"{x}[{self.index()}]" for x in "vw"]
        )

    def piece(self):
        span = self.pick("1:5", ":4", "2:6", "4:0:-1", ":8:2", "-4:")
        return self.pick(f"a[{self.index()}, {span}]", f"b[{span}, {self.index()}]", f"v[{span}]", f"w[{span}]")

    def value(self, depth=2):
        if not depth:
            return self.pick(self.element(), self.element(), self.element(), "3", "m", "t", *self.counters)
        x, y = self.value(depth - 1), self.value(self.random.randrange(depth))
        simple = [f"({x} {op} {y})" for op in "++-^"] + [f"{x} * 3 % 11", f"({x} - 4) // 3", f"max({x}, {y})", x]
        others = [f"({x} if {self.test()} else {y})", f"{self.piece()}.sum()", f"v[:{self.index()}].sum()"]
        return self.pick(*simple, *simple, *others, f"({self.piece()} * {self.piece()}).max() % 7")

    def test(self):
        x, y = self.value(0), self.value(0)
        return self.pick(f"{x} < {y}", f"{x} % 2 == 0", f"{x} > 2 and {y} != 4", f"not {x} or {y} >= 3")

    def block(self, depth):
        for _ in range(self.pick(1, 1, 2, 3) if depth > 1 else 3):
            self.statement(depth)

    def statement(self, depth):
        def add(text):
            self.lines.append("    " * depth + text)

        chance = self.random.random()
        if len(self.counters) < 3 and depth < 5 and chance < (0.9, 0.45, 0.15)[len(self.counters)]:
            outer = self.counters[-1] if self.counters else "3"
            bounds = self.pick("n", "n", "1, n", "1, n", outer, f"{outer}, n", "n - 1, 0, -1", "0, n, 2", "m")
            add(f"for {(name := 'ijk'[len(self.counters)])} in range({bounds}):")
            self.counters.append(name)
            self.block(depth + 1)
            self.counters.pop()
        elif depth < 5 and self.random.random() < 0.2:
            add(f"if {self.test()}:")
            self.block(depth + 1)
            if self.counters and self.random.random() < 0.3:
                add("    " + self.pick("break", "continue", "continue", "return s, t"))
        else:
            stores = [f"{self.element()} = {self.value()} % 97", f"{self.element()} += {self.value(0)} % 5"]
            scalars = [f"s += {self.value()}", f"s = max(s, {self.value(1)})", f"t = {self.value(1)} % 13"]
            arrays = [f"{self.piece()} = ({self.piece()} + {self.piece()}) % 31", "v, w = w, v", "v = (w + 1) % 7"]
            add(self.pick(*stores * 5, *scalars, scalars[0], *arrays))


def program(seed):
    """The function, whose source Python can find, and that source."""
    writer = _Writer(seed)
    writer.block(1)
    text, name = _HEAD + "\n".join(writer.lines) + "\n    return s, t\n", f"<loop program {seed}>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    scope = {}
    exec(compile(text, name, "exec"), scope)
    return scope["program"], text


def arguments(seed, n=8):
    """Some overlap, or are not dense."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 9, (2, n + 1, n + 1))
    v, w = rng.integers(0, 9, (2, n + 1))
    b, w = [(b, w), (b, w), (b, w), (b.T, w[::-1]), (a, w), (b, a[2])][seed % 6]
    return [a, b, v, w, n, int(rng.integers(0, n + 3))]


def outcome(function, values):
    """What it returns and leaves in its arrays, or that it runs out of range."""
    try:
        result = tuple(map(int, function(*values)))
    except IndexError:
        return IndexError
    return result, [np.asarray(each).tolist() for each in values[:4]]
