"""Functions with each shape of control flow that Python compiles in a way of its own. All take two small integers."""

import ast
import inspect
import math
import random

from clarray._loops import decompiler

TABLE = [3, 1, 4, 1, 5, 9, 2, 6]


def read_back(function):
    """The function that its bytecode is taken for."""
    definition = ast.parse(f"def read{inspect.signature(function)}: pass").body[0]
    definition.body = decompiler.definition_of(function.__code__).body
    exec(compile(ast.Module([definition], []), "<decompiled>", "exec"), function.__globals__, scope := {})
    return scope["read"]


def outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, AssertionError, ValueError) as error:
        return type(error), error.args


def expressions(a, b):
    c = (a and b) or -1, 0 < a <= b < 5, not a, +a, ~b, a if a > b else b, a is None, b is not None, a in (1, 2)
    d = TABLE[a:b], TABLE[1:], TABLE[::2], TABLE[1:3], [1, 2, 3], [a, b], [], (), a not in {1, 2}, True, None, "", -1
    return c, d, math.floor(a / 2), round(a / 3, ndigits=b), max(*(a, b), 2), min(*TABLE), tuple(TABLE), sum((a, b))


def stars(a, b, *none, **empty):
    return round(*(a / 3, *none), ndigits=b), max(a, b, *none, **empty), [*TABLE, a], min(*TABLE[a:], key=abs, **empty)


def statements(a, b):
    items = [0] * 8
    items[a], items[b] = b, a
    items[a] += 2
    items[1:3] = a, b
    items[a:b] += items[:0]
    c = d = a + b
    (a, b), c = (b, a), d
    e = None
    if e is None and a:
        e = 1
    del d
    assert a != 3, "three"
    assert b != 4
    if a == b == 2:
        raise ValueError("both")
    return items, a, b, c, e


def calls_before_branches(a, b):
    total = max(a, 1 if b else 2) + math.gcd(a or 6, b and 4)
    for k in range(a if a < b else b):
        total += abs(k - 2 if 0 < k < 3 else k) * all((a, b)) + any((a, k))
    for k, (x, y) in enumerate(zip(TABLE, TABLE[a:], strict=False)):
        if x > y + b:
            return total + k
    return total


def random_function(seed):
    """Its loops all end, since each turn takes from `n`."""
    rng = random.Random(seed)

    def test():
        x, y, z = rng.sample("abt", 3)
        simple = [f"{x} < {y}", f"{x} % 2", f"not {x} % 3", f"0 < {x} < {y}", f"({x} if {y} % 2 else {z})"]
        first, second, third = rng.sample(simple, 3)
        return rng.choice([first, first, f"{first} and {second}", f"{first} or {second} and {third}"])

    def block(depth, in_loop):
        lines = []
        for _ in range(rng.randint(1, 2)):
            x, y = rng.sample("abt", 2)
            kind = rng.randrange(9 if depth else 3)
            otherwise = ["else:", *block(depth - 1, in_loop)] if kind > 2 and rng.random() < 0.4 else []
            if kind < 3:
                lines += [[f"{x} = ({x} * 7 + {y}) % 11", f"{x}, {y} = {y}, {x} + 1", f"{x} += {test()}"][kind]]
            elif kind < 6:
                lines += [f"if {test()}:", *block(depth - 1, in_loop), *otherwise]
            elif kind == 6:
                lines += [f"for {rng.choice([x, 'k'])} in range({y} % 4):", *block(depth - 1, True), *otherwise]
            elif kind == 7:
                lines += [f"while n > 0 and ({test()}):", "    n -= 1", *block(depth - 1, True), *otherwise]
            else:
                lines += ["while True:", "    n -= 1", "    if n < 0:", "        break", *block(depth - 1, True)]
        if depth < 3 and rng.random() < 0.3:
            lines += [rng.choice(["return t", "return 5", "pass", *["break", "continue"] * 2 * in_loop])]
        return [f"    {line}" for line in lines]

    ending = rng.choice(["    return a, b, t, n", "    return t", "    pass"])
    text = "\n".join(["def f(a, b):", "    t, n = 1, 9", *block(3, False), ending])
    exec(text, scope := {})
    return scope["f"], text


def check(function, text=""):
    read = read_back(function)
    for a in range(5):
        for b in range(5):
            assert outcome(read, a, b) == outcome(function, a, b), text
