"""Seeded programs of loops, as source text. Their arithmetic is exact, so every order of evaluation must agree."""

import linecache
import random

import numpy as np

_HEAD = """
def program(a, b, v, w, n, m):
    s = 0
    t = 1
"""
_STYLES = (
    *["{x} += {y}"] * 5,
    "{x} -= {y}",
    "{x} = max({x}, {y})",
    "{x} = {y}",
    "a[{i}, :] += b[{j}, :]",
    "v[:{i}] += {y}",
    "a[{i}, {j}] = (a[{j}, {i}] + {y}) % 7",
)
_BODIES = {  # by depth
    1: ("nest", "nest", "update nest", "nest update", "nest nest"),
    2: ("update", "update", "update", "nest", "nest update"),
    3: ("update",),
}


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


class _CollidingWriter(_Writer):
    """Nests whose iterations write the same elements of `a` and `v`. They mostly read only `b` and `w`."""

    def index(self):
        i, j = self.pick(*self.counters), self.counters[-1]
        return self.pick(i, j, j, f"{i} // 2", f"{j} // 2", f"{j} % 3", f"({i} + {j}) // 2", f"w[{j}] % 5", "0")

    def value(self):
        return self.pick(*[f"b[{self.index()}, {self.index()}]"] * 4, f"w[{self.index()}]", self.counters[-1], "1")

    def update(self):
        if self.random.random() < 0.15:
            self.style = self.pick(*_STYLES)
        x = self.pick(*[f"a[{self.index()}, {self.index()}]"] * 3, f"v[{self.index()}]", self.own.format(self.index()))
        return self.style.format(x=x, y=self.value(), i=self.index(), j=self.index())

    def nest(self, depth):
        def add(text, more=0):
            self.lines.append("    " * (depth + more) + text)

        outer = self.counters[-1] if self.counters else "1"
        add(f"for {'ijk'[depth - 1]} in range({self.pick('n', 'n', 'n', 'n', outer + ', n', '3')}):")
        self.counters.append("ijk"[depth - 1])
        has_own = depth == 1 and self.random.random() < 0.25
        if has_own:
            add("own = np.zeros(n, a.dtype)", 1)
            self.own = "own[{}]"
        for part in self.pick(*_BODIES[depth]).split() + ["update"] * (self.random.random() < 0.2):
            if part == "nest":
                self.nest(depth + 1)
            elif self.random.random() < 0.2:
                add(f"if {self.value()} > 3:", 1)
                add(self.update(), 2)
            else:
                add(self.update(), 1)
        if has_own:
            add("v[i] += own[1] + own.max()", 1)
        self.counters.pop()

    def block(self, depth):
        self.style, self.own = self.pick(*_STYLES), "s"
        self.nest(depth)


def program(seed, collides=False):
    """The function, whose source Python can find, and that source."""
    writer = (_CollidingWriter if collides else _Writer)(seed)
    writer.block(1)
    text, name = _HEAD + "\n".join(writer.lines) + "\n    return s, t\n", f"<loop program {seed} {collides}>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    scope = {"np": np}
    exec(compile(text, name, "exec"), scope)
    return scope["program"], text


def arguments(seed, n=8):
    """Some overlap, or are not dense."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 9, (2, n + 1, n + 1))
    v, w = rng.integers(0, 9, (2, n + 1))
    b, w = [(b, w), (b, w), (b, w), (b.T, w[::-1]), (a, w), (b, a[2])][seed % 6]
    return [a, b, v, w, n, int(rng.integers(0, n + 3))]


def colliding_arguments(seed, n):
    """Sums of integers are atomic, and those of floats go into copies."""
    rng = np.random.default_rng(seed)
    (a, b), (v, w) = rng.integers(0, 9, (2, n, n)), rng.integers(0, 9, (2, n))
    return [a.astype("ddl"[seed % 3]), b, v.astype("dll"[seed % 3]), w, n, 0]


def outcome(function, values):
    """What it returns and leaves in its arrays, or that it runs out of range."""
    try:
        result = tuple(map(int, function(*values)))
    except IndexError:
        return IndexError
    return result, [np.asarray(each).tolist() for each in values[:4]]
