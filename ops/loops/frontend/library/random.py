"""`numpy.random`, the methods of a `Generator`, and Python's `random`. All draw from the region's one stream."""

import math
from collections.abc import Callable
from functools import partial

from clarray.ops.functions import random
from clarray.ops.ir.dtypes import INT64
from clarray.ops.loops import operations
from clarray.ops.loops.frontend.library import routines
from clarray.ops.loops.frontend.library.table import FUNCTIONS, dtype_of, known_as, shape_of
from clarray.ops.loops.frontend.statements import Statements
from clarray.ops.loops.frontend.values import ARRAYS, NUMBERS, Value
from clarray.ops.loops.operands import ONE, UINT64, ZERO, Affine, Operand, constant


def _real(t: Statements, value: Value) -> Operand:
    if isinstance(value, ARRAYS):
        t.decline("a distribution whose parameters are arrays")
    return constant(value, dtype_of(None)) if isinstance(value, float) else t.converted(value, dtype_of(None))


def _drawn(t: Statements, size: Value, draw: Callable[[], Operand]) -> Value:
    if size is None:
        return t.pythons(draw())
    with t.inside(t.scope.inner()):
        dtype = draw().dtype
    result, key = t.allocate(shape_of(t, size), dtype), t.random_bits()
    with (
        t.each(result.shape) as index,
        t.own_stream(key, t.fitted(sum(map(t.times, index, result.base.strides), ZERO))),
    ):
        t.put(result, index, draw())
    return result


def _fraction(t: Statements) -> Operand:
    """From 0, and below 1."""
    digits = 53 if dtype_of(None).itemsize == 8 else 24
    whole = t.cast(t.exactly("right_shift", t.random_bits(), constant(64 - digits, UINT64)), INT64)
    return t.exactly("multiply", _real(t, whole), _real(t, 2.0**-digits))


def _scaled(t: Statements, draw: Operand, scale: Value, shift: Value = 0.0) -> Operand:
    return t.exactly("add", t.exactly("multiply", draw, _real(t, scale)), _real(t, shift))


def _exponential(t: Statements) -> Operand:
    return t.exactly("negative", t.exactly("log", t.exactly("subtract", _real(t, 1.0), _fraction(t))))


def _normal(t: Statements) -> Operand:
    """Box and Muller's method."""
    radius = t.exactly("sqrt", t.exactly("multiply", _exponential(t), _real(t, 2.0)))
    return t.exactly("multiply", radius, t.exactly("sin", _scaled(t, _fraction(t), math.pi, -math.pi / 2)))


def _below(t: Statements, low: Affine, high: Affine) -> Operand:
    t.check(t.compare("less", low, high), ValueError, "low >= high: {} and {}", low, high)
    span = t.fitted(high - low)
    drawn = t.compute(operations.HIGH_WORD, t.random_bits(), t.cast(span, UINT64))
    offset = t.integer(drawn)
    if (var := offset.as_var) and span.interval[1] < 2**62 and span == high - low:
        var.low, var.high, var.facts = 0, max(span.interval[1] - 1, 0), (span - 1 - offset,)
    return t.fitted(low + offset)


def _gamma(t: Statements, shape: Operand) -> Operand:
    is_small = t.exactly("less", shape, _real(t, 1.0))
    large = t.applied(
        random.standard_gamma(shape.dtype), t.exactly("add", shape, _real(t, is_small)), t.random_bits(), ZERO
    )
    factor = t.exactly("exp", t.exactly("negative", t.exactly("divide", _exponential(t), shape)))
    return t.select(is_small, t.exactly("multiply", large, factor), large)


@known_as("random.random", "random.random_sample", "random.ranf", "random.sample", "stdlib.random")
def fractions(t: Statements, size: Value = None) -> Value:
    return _drawn(t, size, partial(_fraction, t))


@known_as("random.standard_normal")
def standard_normal(t: Statements, size: Value = None) -> Value:
    return _drawn(t, size, partial(_normal, t))


FUNCTIONS["random.rand"] = lambda t, *shape: fractions(t, shape or None)
FUNCTIONS["random.randn"] = lambda t, *shape: standard_normal(t, shape or None)


@known_as("random.uniform", "stdlib.uniform")
def uniform(t: Statements, low: Value = 0.0, high: Value = 1.0, size: Value = None) -> Value:
    width = t.exactly("subtract", _real(t, high), _real(t, low))
    return _drawn(t, size, lambda: _scaled(t, _fraction(t), width, low))


@known_as("random.normal", "stdlib.gauss", "stdlib.normalvariate")
def normal(t: Statements, loc: Value = 0.0, scale: Value = 1.0, size: Value = None) -> Value:
    return _drawn(t, size, lambda: _scaled(t, _normal(t), scale, loc))


@known_as("random.lognormal", "stdlib.lognormvariate")
def lognormal(t: Statements, mean: Value = 0.0, sigma: Value = 1.0, size: Value = None) -> Value:
    return _drawn(t, size, lambda: t.exactly("exp", _scaled(t, _normal(t), sigma, mean)))


@known_as("random.exponential")
def exponential(t: Statements, scale: Value = 1.0, size: Value = None) -> Value:
    return _drawn(t, size, lambda: _scaled(t, _exponential(t), scale))


FUNCTIONS["random.standard_exponential"] = lambda t, size=None: exponential(t, 1.0, size)
FUNCTIONS["stdlib.expovariate"] = lambda t, lambd: exponential(t, t.exactly("reciprocal", _real(t, lambd)))


@known_as("random.gamma", "stdlib.gammavariate")
def gamma(t: Statements, shape: Value, scale: Value = 1.0, size: Value = None) -> Value:
    t.check(t.exactly("greater_equal", _real(t, shape), _real(t, 0.0)), ValueError, "shape < 0")
    return _drawn(t, size, lambda: _scaled(t, _gamma(t, _real(t, shape)), scale))


@known_as("random.poisson")
def poisson(t: Statements, lam: Value = 1.0, size: Value = None) -> Value:
    mean = _real(t, lam)
    is_valid = t.both(t.exactly("greater_equal", mean, _real(t, 0.0)), t.exactly("less", mean, _real(t, 9e18)))
    t.check(is_valid, ValueError, "lam must be at least 0, and below 9e18")
    return _drawn(t, size, lambda: t.applied(random.POISSON, mean, t.random_bits(), ZERO))


@known_as("random.binomial")
def binomial(t: Statements, n: Value, p: Value, size: Value = None) -> Value:
    chance = _real(t, p)
    is_valid = t.both(t.exactly("greater_equal", chance, _real(t, 0.0)), t.exactly("less_equal", chance, _real(t, 1.0)))
    t.check(is_valid, ValueError, "p < 0, p > 1 or p is NaN")
    t.require(t.integer(n), ValueError, "n < 0")
    return _drawn(t, size, lambda: t.applied(random.BINOMIAL, chance, t.integer(n), t.random_bits(), ZERO))


@known_as("random.randint", "random.integers", "stdlib.randrange")
def integers(t: Statements, low: Value, high: Value = None, size: Value = None) -> Value:
    first, last = (ZERO, t.integer(low)) if high is None else (t.integer(low), t.integer(high))
    return _drawn(t, size, partial(_below, t, first, last))


FUNCTIONS["stdlib.randint"] = lambda t, a, b: integers(t, a, t.fitted(t.integer(b) + ONE))
FUNCTIONS["stdlib.randrange"] = lambda t, start, stop=None: integers(t, start, stop)


@known_as("random.choice", "stdlib.choice")
def choice(t: Statements, a: Value, size: Value = None) -> Value:
    if isinstance(a, NUMBERS):
        return integers(t, a, size=size)
    view = t.view(a)
    return t.stored(t.subscript(view, integers(t, view.shape[0], size=size)))


@known_as("random.shuffle", "stdlib.shuffle")
def shuffle(t: Statements, x: Value) -> None:
    if not isinstance(x, ARRAYS) or len(t.array(x).shape) != 1:
        t.decline("`shuffle` of anything but a vector")
    t.routine(routines.shuffle, x)


@known_as("random.permutation")
def permutation(t: Statements, x: Value) -> Value:
    shuffle(t, result := t.copy(t.call("arange", x) if isinstance(x, NUMBERS) else t.array(x)))
    return result


@known_as("random.seed", "stdlib.seed")
def seed(t: Statements, seed: Value) -> None:
    """In a `for` loop it seeds that iteration. Elsewhere it seeds later calls too."""
    t.reseed(number := t.integer(seed))
    if not t.for_depth:
        t.request("seed", number)
