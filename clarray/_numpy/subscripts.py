"""What `einsum`'s subscripts mean."""

import operator
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from clarray.ops.ir.dtypes import Shape

_LETTERS = ascii_uppercase + ascii_lowercase
_FIRST_BROADCAST_LABEL = 0x100  # the axes of an ellipsis get characters that are nobody's subscripts


class Subscripts(NamedTuple):
    """One character for each axis."""

    inputs: tuple[str, ...]
    output: str
    extents: dict[str, int]


def split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts as text and the operands, from either form of the call."""
    if arguments and isinstance(arguments[0], bytes):
        arguments = (arguments[0].decode(), *arguments[1:])
    if len(arguments) < 2:
        raise ValueError("einsum: give subscripts and at least one operand")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    text = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{text}->{_spelled(arguments[-1])}", arguments[:-1:2]
    return text, arguments[::2]


def _spelled(sublist: Sequence[Any]) -> str:
    numbers = [item if item is Ellipsis else operator.index(item) for item in sublist]
    if any(number is not Ellipsis and not 0 <= number < len(_LETTERS) for number in numbers):
        raise ValueError(f"einsum: subscript is not within the valid range [0, {len(_LETTERS)})")
    return "".join("..." if number is Ellipsis else _LETTERS[number] for number in numbers)


def _halves(term: str) -> tuple[str, str, str]:
    before, ellipsis, after = term.partition("...")
    if invalid := [character for character in before + after if character not in _LETTERS]:
        raise ValueError(f"einsum: invalid subscript {invalid[0]!r} in {term!r}: use letters and at most one '...'")
    return before, ellipsis, after


def _broadcast_labels(count: int) -> str:
    return "".join(chr(_FIRST_BROADCAST_LABEL + distance) for distance in reversed(range(count)))


@lru_cache(maxsize=1024)
def parse(text: str, shapes: tuple[Shape, ...]) -> Subscripts:
    left, arrow, right = text.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"einsum: {text!r} has subscripts for {len(terms)} operands, but {len(shapes)} were given")
    inputs, broadcast = [], ""
    for term, shape in zip(terms, shapes, strict=True):
        before, ellipsis, after = _halves(term)
        if (spare := len(shape) - len(before + after)) < 0 or (spare and not ellipsis):
            raise ValueError(f"einsum: subscripts {term!r} do not fit an operand of shape {shape}")
        inputs.append(before + _broadcast_labels(spare) + after)
        broadcast = max(broadcast, _broadcast_labels(spare), key=len)
    counts = Counter(left)
    once = "".join(letter for letter in _LETTERS if counts[letter] == 1)
    before, ellipsis, after = _halves(right if arrow else f"...{once}")
    if broadcast and not ellipsis:
        raise ValueError(f"einsum: the output of {text!r} needs '...' for the axes that broadcast")
    for letter, count in Counter(before + after).items():
        if count > 1 or not counts[letter]:
            raise ValueError(f"einsum: output subscript {letter!r} must appear once in the output, and in an input")
    return Subscripts(tuple(inputs), before + broadcast + after, _extents(inputs, shapes))


def _extents(inputs: Sequence[str], shapes: tuple[Shape, ...]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        own: dict[str, int] = {}
        for label, extent in zip(labels, shape, strict=True):
            if own.setdefault(label, extent) != extent:
                raise ValueError(f"einsum: the axes {label!r} of one operand differ in extent: shape {shape}")
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                name = label if label in _LETTERS else "..."
                raise ValueError(f"einsum: operands of shapes {shapes} could not be broadcast together along {name!r}")
    return extents
