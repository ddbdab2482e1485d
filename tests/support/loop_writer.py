"""Seeded random loops over slices that slide, grow, shrink or jump. Integers make every result exact."""

import random

import numpy as np
from support import sample

EDGE = 40


class LoopWriter:
    def __init__(self, seed, reads=True):
        self.rng, self.reads = random.Random(seed), reads

    def index(self):
        return self.rng.choice(["i", "i", "j", "n - 1 - i", "jump[i]", "i // 2", "i % 3", "0", "(i + 1) % n"])

    def length(self):
        return self.rng.choice(["i", "i + 1", "n - i", "n - 1 - i", "j + 1", "5", "jump[i] % 4", "n"])

    def span(self, length):
        start = self.rng.choice(["0", f"n - ({length})", f"min({self.index()}, n - ({length}))"])
        return f"{start} : {start} + {length}"

    def part(self, lengths):
        """A view of this shape, or one element."""
        pick, matrix, spans = self.rng.choice, self.rng.choice("AB"), [self.span(each) for each in lengths]
        if not lengths:
            return pick([f"{pick('xy')}[{self.index()}]", f"{matrix}[{self.index()}, {self.index()}]"])
        if len(lengths) == 2:
            return f"{matrix}{pick(['', '.T'])}[{', '.join(spans)}]"
        (span,) = spans
        line = pick([f"{pick('xy')}[{span}]", f"{matrix}[{self.index()}, {span}]", f"{matrix}[{span}, {self.index()}]"])
        return pick([line, line, line, f"{line}[::-1]", f"{matrix}.ravel()[3:][{span}]"])

    def value(self, lengths, depth=2):
        if depth == 0 or self.rng.random() < 0.2:
            return self.part(lengths)

        def of(*shape):
            return self.value(shape, depth - 1)

        inner = self.length()
        forms = [
            lambda: f"({of(*lengths)} + {of(*lengths)})",
            lambda: f"({of(*lengths)} * {of()} - i)",
            lambda: f"({of(*lengths)} * 3)[...]" + "[::-1]" * bool(lengths),
        ]
        if len(lengths) < 2:
            forms += [lambda: f"({of(*lengths, inner)} @ {of(inner)})", lambda: f"{of(inner, *lengths)}.sum(0)"]
        if len(lengths) == 1:
            forms += [lambda: f"({of(*lengths)} + xp.arange({lengths[0]}))", lambda: f"xp.cumsum({of(*lengths)})"]
        if len(lengths) == 2:
            forms += [lambda: f"xp.outer({of(lengths[0])}, {of(lengths[1])})"]
        return self.rng.choice(forms)()

    def statement(self):
        lengths = [self.length() for _ in range(self.rng.choice([0, 0, 1, 1, 1, 2]))]
        target, value = self.part(lengths), self.value(lengths)
        forms = [f"{target} = ({value}) + 0", f"{target} += {value}", f"{target} -= {value}"] * 3
        forms += [
            f"total = total + ({value}).sum()",
            f"kept.append(({value}) * 1)",
            f"t = {value} + 1; {target} = t * t",
        ]
        forms += ["kept.append(x.copy()) if i % 7 == 0 else None"]
        if self.reads:
            forms += [f"x[i] += int(({value}).sum()) % 5", "evaluate(A) if i % 5 == 0 else None"]
        return self.rng.choice(forms)

    def program(self, statements=3):
        lines = [f"for i in {self.rng.choice(['range(n)', 'range(n - 1, -1, -1)'])}:", "    j = i"]
        lines += [f"    {self.statement()}" for _ in range(self.rng.randint(1, statements))]
        if self.rng.random() < 0.3:
            lines += ["    for j in range(0, i, 9):", f"        {self.statement()}"]
        return "\n".join(lines)


def results_of(program, xp, evaluate=lambda *arrays: None):
    shapes = {"A": (EDGE, EDGE), "B": (EDGE, EDGE), "x": EDGE, "y": EDGE, "total": ()}
    scope = {name: xp.asarray(sample(shape, "i8", seed)) for seed, (name, shape) in enumerate(shapes.items())}
    jump = np.random.default_rng(0).integers(EDGE, size=EDGE).tolist()
    scope |= {"xp": xp, "n": EDGE, "jump": jump, "kept": [], "evaluate": evaluate}
    with np.errstate(over="ignore"):
        exec(program, scope)
    return [np.array(each) for each in (*map(scope.get, shapes), *scope["kept"])]
