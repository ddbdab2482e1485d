"""What the front end needs to be told of the Python objects that it meets."""

import ast
import linecache
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple

from clarray.ops.ir.dtypes import DType
from clarray.ops.loops.frontend.rules import Rules


class Declared(NamedTuple):
    """A type in a signature: a number if `ndim` is None."""

    dtype: DType
    ndim: int | None = None


class Signature(NamedTuple):
    arguments: tuple[Declared | None, ...]  # None takes anything
    result: Declared | None


@dataclass(frozen=True)
class Options:
    is_parallel: bool = False  # whether `prange` is taken at its word
    is_fast_math: bool = False
    raises_on_zero: bool = True
    signatures: tuple[Signature, ...] = ()
    locals: Mapping[str, DType] = field(default_factory=dict)


class Callee(NamedTuple):
    function: Any  # written in Python
    options: Options = Options()
    is_elementwise: bool = False  # a function of numbers that also takes arrays


class Environment(ABC):
    rules: Rules

    @abstractmethod
    def definition_of(self, function: FunctionType) -> ast.FunctionDef | ast.Lambda:
        """Its syntax tree, which must be the same object each time."""

    def line_of(self, file: str, node: ast.stmt) -> str:
        """The text of a statement's first line."""
        return linecache.getline(file, node.lineno).strip() or ast.unparse(node).partition("\n")[0]

    @abstractmethod
    def name_of(self, value: Any) -> str | None:
        """For NumPy's or clarray's functions and modules, a name such as "linalg.solve". Else as in "math.sqrt"."""

    @abstractmethod
    def callee_of(self, value: Any) -> Callee | None:
        """What to compile for a call of it."""

    @abstractmethod
    def is_data(self, value: Any) -> bool:
        """Whether it is or holds arrays, whose elements may change between calls."""

    @abstractmethod
    def watch(self, key: Hashable, read: Callable[[], Any]) -> Any:
        """Read an outside value, and note that the translation holds only while that stays the same."""

    @abstractmethod
    def position_of(self, key: Hashable, read: Callable[[], Any]) -> int:
        """Where outside data comes among the arguments. If it is new, it is added and `RestartError` raised."""
