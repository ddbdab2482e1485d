"""Options: their defaults, the environment, and what `config` changes."""

import dataclasses
import difflib
import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Hashable, Mapping
from contextvars import Context, ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from clarray.backends.base import DeviceInfo
from clarray.ops.ir import dtypes
from clarray.ops.ir.sizes import parse_bytes


class Several(NamedTuple):
    """Devices that share large operations. Without `shares`, their speeds decide."""

    devices: tuple[Hashable, ...]
    shares: tuple[float, ...] | None


@dataclass(frozen=True)
class Options:
    """None leaves the choice to clarray."""

    device: Hashable = None  # a name, an index, a pyopencl queue or context, or `Several`
    memory_limit: int | None = None
    max_buffer: int | None = None
    host_memory_limit: int | None = None
    spill_dir: Path | None = None
    cache_dir: Path | None = None
    fallback: str = "warn"
    float64: str = "float64"
    rewrites: bool = True
    progress: bool | None = None
    own_limits: tuple[
        tuple[int, int | None], ...
    ] = ()  # devices by `Traits.identity`, each with a `memory_limit` of its own

    def memory_limit_of(self, identity: int) -> int | None:
        return dict(self.own_limits).get(identity, self.memory_limit)


def _size(value: Any) -> int:
    if isinstance(value, str):
        return parse_bytes(value)
    if isinstance(value, bool):
        raise TypeError("expected a number of bytes or text such as '512MiB'")
    size = int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    if size < 0:
        raise ValueError("a size cannot be negative")
    return size


def _positive_size(value: Any) -> int:
    if (size := _size(value)) == 0:
        raise ValueError("the size must be above zero")
    return size


def _one_device(value: Any) -> Hashable:
    if isinstance(value, str):
        return int(value) if value.strip().isdecimal() else value.strip().lower()
    if isinstance(value, DeviceInfo):
        return value.queue or (value.kind if value.index is None else value.index)
    if (cl := sys.modules.get("pyopencl")) and isinstance(value, cl.CommandQueue | cl.Context):
        adopted: Hashable = value
        return adopted
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError("expected a name, an index, an entry of clarray.devices() or a pyopencl queue") from None


def _items(text: str) -> list[str]:
    """Split at commas, but not at those in brackets, as in the name "llvmpipe (LLVM 19.1.7, 256 bits)"."""
    items: list[str] = []
    pieces = text.split(",")
    for index, piece in enumerate(pieces):
        before, after = "".join(pieces[:index]), "".join(pieces[index:])
        if items and (before.count("(") > before.count(")") or after.count(")") > after.count("(")):
            items[-1] += f",{piece}"
        else:
            items.append(piece)
    return items


def _device(value: Any) -> Hashable:
    """One device, a list of them, or a dict of their shares. As text, "0,1" or "0=3,1=1"."""
    if isinstance(value, str) and ("," in value or "=" in value):
        items = [item.partition("=") for item in _items(value)]
        value = {name: share for name, _, share in items} if "=" in value else [name for name, _, _ in items]
    if not isinstance(value, list | tuple | range | dict):
        return _one_device(value)
    if isinstance(value, Several):
        return value
    devices = tuple(map(_one_device, value))
    shares = tuple(map(float, value.values())) if isinstance(value, dict) else None
    if not devices or "" in devices:
        raise ValueError("name each device, and at least one")
    if not all(0 < share < math.inf for share in shares or ()):
        raise ValueError("each share must be a positive number")
    return Several(devices, shares) if len(devices) > 1 else devices[0]


def _folder(value: Any) -> Path:
    return Path(value).expanduser().absolute()


def _fallback(value: Any) -> str:
    if (mode := str(value).strip().lower()) not in ("warn", "raise", "allow"):
        raise ValueError("expected 'warn', 'raise' or 'allow'")
    return mode


def _float64(value: Any) -> str:
    if (name := str(getattr(value, "__name__", value)).strip().lower()) not in ("float32", "float64"):
        raise ValueError("expected 'float32' or 'float64'")
    return name


def _switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("expected true or false")
    return word in ("1", "true", "yes", "on")


_READERS: dict[str, Callable[[Any], Any]] = {
    "device": _device,
    "memory_limit": _positive_size,
    "max_buffer": _positive_size,
    "host_memory_limit": _size,
    "spill_dir": _folder,
    "cache_dir": _folder,
    "fallback": _fallback,
    "float64": _float64,
    "rewrites": _switch,
    "progress": _switch,
}


def parse(name: str, value: Any, origin: str = "") -> Any:
    """The checked form of an option's value. None gives the default."""
    if name not in _READERS:
        close = difflib.get_close_matches(name, _READERS, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"the options are {', '.join(_READERS)}"
        raise TypeError(f"unknown option {name!r}: {hint}")
    if value is None:
        return getattr(Options, name)
    try:
        return _READERS[name](value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{origin or name}={value!r}: {error}") from None


def _from_environment() -> Options:
    variables = {name: f"CLARRAY_{name.upper()}" for name in _READERS}
    for variable in os.environ.keys() - variables.values():
        if variable.startswith("CLARRAY_") and (
            close := difflib.get_close_matches(variable[8:].lower(), _READERS, 1, 0.8)
        ):
            raise ValueError(f"unknown variable {variable}: did you mean {variables[close[0]]}?")
    given = {name: text for name, variable in variables.items() if (text := os.environ.get(variable, "").strip())}
    return Options(**{name: parse(name, text, variables[name]) for name, text in given.items()})


class _ProcessOptions:
    """The environment under layers of changes. A layer can be taken out again, whatever came after it."""

    _MOST_LAYERS = 64

    def __init__(self) -> None:
        self.merged: Options | None = None
        self._base: Options | None = None
        self._layers: list[Mapping[str, Any]] = []
        self._lock = threading.Lock()

    def update(self, add: Mapping[str, Any] | None = None, remove: Mapping[str, Any] | None = None) -> Options:
        with self._lock:
            merged = self._base = self._base or _from_environment()
            self._layers = [layer for layer in (*self._layers, add) if layer is not None and layer is not remove]
            for layer in self._layers:
                merged = dataclasses.replace(merged, **layer)
            if len(self._layers) > self._MOST_LAYERS:
                self._base = dataclasses.replace(self._base, **self._layers.pop(0))
            self.merged = merged
            return merged


@dataclass
class _Block:
    """The changes of the `with` blocks that a thread is inside."""

    changes: dict[str, Any]
    base: Options | None = None
    merged: Options = dataclasses.field(default_factory=Options)


_process = _ProcessOptions()
_block: ContextVar[_Block | None] = ContextVar("clarray_options", default=None)


def current() -> Options:
    """The options in force. The same object is returned until one of them changes."""
    options = _process.merged or _process.update()
    block = _block.get()
    if block is None:
        return options
    if block.base is not options:
        block.merged, block.base = dataclasses.replace(options, **block.changes), options
    return block.merged


def context_with(options: Options) -> Context:
    """A context in which these options are in force, and nothing else is set."""
    context = Context()
    context.run(_block.set, _Block(dict(vars(options))))
    return context


dtypes.wants_single = lambda: current().float64 == "float32"


class Change:
    """Options set for the whole process, unless a `with` block narrows them to itself."""

    def __init__(self, changes: dict[str, Any], is_for_a_block: bool = False) -> None:
        self._changes = changes
        self._outer = _block.get()
        shadowed = self._outer.changes.keys() & changes.keys() if self._outer else set()
        self._layer = {name: value for name, value in changes.items() if name not in shadowed}
        if not is_for_a_block:  # or other threads would see the changes until the block is entered
            _process.update(add=self._layer)
        if self._outer and shadowed:
            _block.set(_Block(self._outer.changes | {name: changes[name] for name in shadowed}))
        self._after_call = _block.get()

    def __enter__(self) -> Options:
        _process.update(remove=self._layer)
        if _block.get() is not self._after_call:
            self._outer = _block.get()
        _block.set(_Block((self._outer.changes if self._outer else {}) | self._changes))
        return current()

    def __exit__(self, *exception: object) -> None:
        _block.set(self._outer)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={getattr(current(), name)!r}" for name in _READERS)
        return f"config({settings})"
