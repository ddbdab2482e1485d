"""`jit`: trace a function of arrays once for each signature, then replay its plans."""

import functools
import inspect
import warnings
from collections.abc import Callable, Hashable, Iterable
from types import MethodType
from typing import Any

from clarray._core import pickling
from clarray._core.handle import Handle
from clarray._jit import traces, trees
from clarray._jit.arguments import Arguments
from clarray._jit.surroundings import Surroundings, Unwatchable
from clarray._jit.traces import Trace, Untraceable
from clarray.backends import options, selection, tape
from clarray.backends.interpreter import INTERPRETER

_MOST_SIGNATURES = 128
_MOST_TRACES = 8  # of one signature
_MOST_MISSES = 3  # replays in a row that saw other values than their trace


class _Jitted:
    def __init__(self, function: Callable[..., Any], static: tuple[str, ...]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._static = static
        self._traces: dict[Hashable, list[Trace] | None] = {}  # None where a signature runs unjitted
        self._misses = 0
        self._has_warned = False
        parameters = inspect.signature(function).parameters if static else {}
        if unknown := [name for name in static if name not in parameters]:
            raise ValueError(f"static_argnames has {unknown[0]!r}, which is no parameter of {self._name}")
        positional = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._static_keys = {*static, *(index for index, name in enumerate(positional) if name in static)}

    @property
    def _name(self) -> str:
        return getattr(self._function, "__qualname__", repr(self._function))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return pickling.by_name(self) or (_Jitted, (pickling.ByValue(self._function), self._static))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        backend = selection.current_backend()
        if backend is INTERPRETER or tape.recording.get() is not None:
            return self._function(*args, **kwargs)
        fixed: dict[Any, Any] = {}  # by position or keyword
        if self._static:
            fixed = {key: value for key, value in (*enumerate(args), *kwargs.items()) if key in self._static_keys}
            traced = [value for key, value in enumerate(args) if key not in fixed]
            arguments = Arguments((traced, {key: value for key, value in kwargs.items() if key not in fixed}))
        else:
            arguments = Arguments((args, kwargs) if kwargs else args)
        if arguments.hosts and arguments.hosts_overlap:
            return self._function(*args, **kwargs)
        key = (
            backend,
            options.current().rewrites,
            bool(kwargs),
            arguments.signature,
            _static_key(fixed) if fixed else None,
        )

        def call(values: Any) -> Any:
            positional, keywords = values if self._static or kwargs else (values, kwargs)
            rest = iter(positional)
            named = {name: fixed[name] if name in fixed else keywords[name] for name in kwargs}
            return self._function(*(fixed[k] if k in fixed else next(rest) for k in range(len(args))), **named)

        known = self._traces.get(key, [])
        try:
            for trace in known or ():
                if trace.surroundings.is_unchanged() and trace.tape.holds_for(arguments.numbers):
                    _check_separate(arguments, trace.surroundings)
                    result, self._misses = trace.replay(arguments), 0
                    return result
            if known is not None:
                return self._trace(key, known, call, (self._function, *fixed.values(), *arguments.others), arguments)
        except tape.Diverged:
            result = self._unjitted(call, arguments, args, kwargs)  # if a check has failed, this raises its error
            self._misses += 1
            if self._misses >= _MOST_MISSES:
                self._give_up(key, "the shapes or decisions in it depend on array values")
            return result
        except (Untraceable, Unwatchable) as obstacle:
            reason = obstacle.args
        else:
            reason = ()
        result = self._unjitted(call, arguments, args, kwargs)
        if reason:
            self._give_up(key, *reason)
        return result

    def _trace(
        self,
        key: Hashable,
        known: list[Trace],
        call: Callable[[Any], Any],
        roots: tuple[Any, ...],
        arguments: Arguments,
    ) -> Any:
        _check_separate(arguments, Surroundings(*roots))
        outcome, result = traces.record(call, roots, arguments)
        if isinstance(outcome, Untraceable):
            self._give_up(key, *outcome.args)
        else:
            current = [each for each in known if each.surroundings.is_unchanged()]
            self._remember(key, [outcome, *current][:_MOST_TRACES])
        return result

    def _unjitted(self, call: Callable[[Any], Any], arguments: Arguments, args: Any, kwargs: Any) -> Any:
        if not arguments.hosts:
            return self._function(*args, **kwargs)
        before = [(array._root, array._root._value) for _, array in arguments.hosts.values()]
        result = call(trees.rebuild(arguments.form, iter(arguments.on_device())))
        arguments.write_back([owner for owner, value in before if owner._value is not value])
        return result

    def _remember(self, key: Hashable, entry: list[Trace] | None) -> None:
        self._traces[key] = entry
        if len(self._traces) > _MOST_SIGNATURES:
            self._traces.pop(next(iter(self._traces)), None)

    def _give_up(self, key: Hashable, reason: str, file: str = "", line: int = 0) -> None:
        self._remember(key, None)
        if not self._has_warned:
            self._has_warned = True
            code = getattr(inspect.unwrap(self._function), "__code__", None)
            file, line = (file, line) if file else (code.co_filename, code.co_firstlineno) if code else ("<unknown>", 1)
            message = f"{self._name} runs without jit, because {reason} (line {line} of {file})"
            warnings.warn_explicit(message, UserWarning, file, line)


def _check_separate(arguments: Arguments, surroundings: Surroundings) -> None:
    if surroundings.arrays:
        arrays = (leaf for leaf in arguments.leaves if isinstance(leaf, Handle))
        if any(id(array._holder) in surroundings.arrays for array in arrays):
            raise Untraceable("an argument is also one of its global or closure arrays")


def _static_key(fixed: dict[Any, Any]) -> Any:
    key = tuple((name, type(value), value) for name, value in fixed.items())
    try:
        hash(key)
    except TypeError as error:
        raise TypeError(f"static arguments must be hashable: {error}") from None
    return key


def jit(function: Callable[..., Any] | None = None, /, *, static_argnames: str | Iterable[str] = ()) -> Any:
    """Trace `function` once for each signature, then replay its kernels with no graph building.

    A signature is the nesting, shapes, types and aliasing of the arguments, and the values of those in
    `static_argnames`. Results, changes in place and errors are those of the plain function. One that cannot
    be replayed, say because it branches on an array's values, runs unjitted under one warning.
    """
    static = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    if function is None:
        return lambda function: jit(function, static_argnames=static)
    if not callable(function):
        raise TypeError(f"jit takes a function, not {function!r}: signatures are found from the arguments")
    return _Jitted(function, static)
