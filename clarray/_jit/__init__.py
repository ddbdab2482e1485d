"""`jit`: trace a function of arrays once for each signature, then replay its plans and compiled loops."""

import functools
import inspect
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, cast

from clarray._core.support import pickling
from clarray._jit import traces, trees
from clarray._jit.arguments import Arguments, key_for
from clarray._jit.fields import Fields
from clarray._jit.guards import Guards, Untraceable
from clarray._jit.steps import Diverged, OtherBranch, OtherOutcome
from clarray._jit.traces import Trace
from clarray._loops import njit
from clarray.backends import runtime
from clarray.backends.host import tracing
from clarray.backends.host.interpreter import INTERPRETER
from clarray.backends.runtime import selection
from clarray.backends.support import frames, options

if TYPE_CHECKING:
    from clarray._jit.loops import Loops

_MOST_SIGNATURES = 128
_MOST_TRACES = 8  # of one signature
_MOST_MISSES = 3  # replays in a row that saw other values than their trace
_LARGE = 1 << 18  # elements
_WASTE_PER_BRANCH, _MOST_WASTE = 4, 32  # a replay that ends takes one off

_DEPENDS = "the shapes or decisions in it depend on array values"
_OTHER_OUTCOME = "a compiled loop leaves numbers or shapes that differ from call to call"


class _OtherFields(Exception):
    """Other attributes count as arguments from now on, and the call is still to be made."""


class _Jitted:
    def __init__(self, function: Callable[..., Any], static: tuple[str, ...]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._static = static
        self._traces: dict[Hashable, list[Trace] | None] = {}  # None where a signature runs unjitted
        self._fields = Fields()
        self._loops: Loops | None = None
        self._may_have_loops = False  # as far as its code has been read
        self._obstacles: dict[str, None] = {}
        self._misses = self._waste = 0
        self._has_warned = False
        parameters = inspect.signature(function).parameters if static else {}
        if unknown := [name for name in static if name not in parameters]:
            raise ValueError(f"static_argnames has {unknown[0]!r}, which is no parameter of {self._name}")
        positional = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._static_keys = {*static, *(index for index, name in enumerate(positional) if name in static)}

    @property
    def _name(self) -> str:
        return getattr(self._function, "__qualname__", repr(self._function))

    @property
    def _place(self) -> tuple[str, int]:
        code = getattr(inspect.unwrap(self._function), "__code__", None)
        return (code.co_filename, code.co_firstlineno) if code else ("<unknown>", 1)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return pickling.by_name(self) or (_Jitted, (pickling.ByValue(self._function), self._static))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        backend = selection.current_backend()
        if backend is INTERPRETER or tracing.tracer.get() is not None:
            return self._function(*args, **kwargs)
        fixed: dict[Any, Any] = {}  # by position or keyword
        if self._static:
            fixed = {key: value for key, value in (*enumerate(args), *kwargs.items()) if key in self._static_keys}
            traced = [value for key, value in enumerate(args) if key not in fixed]
            arguments = Arguments(
                (traced, {key: value for key, value in kwargs.items() if key not in fixed}), self._fields.names
            )
            arguments.others += fixed.values()
        else:
            arguments = Arguments((args, kwargs) if kwargs else args, self._fields.names)
        key = (backend, tuple(kwargs), arguments.signature, _static_key(fixed) if fixed else None)
        known = self._traces.get(key, ())
        if known is None or (arguments.hosts and arguments.hosts_overlap):
            self._may_have_loops |= known is not None  # its code has not been read
            return self._unreplayed()(*args, **kwargs)
        if arguments.hosts:
            arguments.upload()
        reason: tuple[Any, ...] = ()
        misses = 0
        try:
            if (result := self._replay(key, known, arguments)) is not traces.NO_RESULT:
                self._misses = 0
                return result
            if (result := self._trace(key, arguments, fixed, len(args), list(kwargs))) is not traces.NO_RESULT:
                return result
        except _OtherFields:
            return self(*args, **kwargs)
        except OtherOutcome:
            reason = (_OTHER_OUTCOME,)
        except Diverged:
            misses = self._misses + 1
            reason = (_DEPENDS,) if misses >= _MOST_MISSES else ()
        except Untraceable as obstacle:
            reason = obstacle.args
        result = self._unreplayed()(*args, **kwargs)  # an error here is the function's own, and no reason to give up
        self._misses = misses
        if reason:
            self._give_up(key, *reason)
        return result

    def _replay(self, key: Hashable, known: Sequence[Trace], arguments: Arguments) -> Any:
        """The result of the trace that holds for this call, if there is one. The latest to branch so is tried first."""
        current, path = options.current(), cast(tuple[bool, ...], ())
        for trace in known:
            if path and trace.steps.path[: len(path)] != path:
                continue
            if (trace.options is not current and trace.options != current) or not trace.guards.expected.hold():
                continue
            try:
                result = trace.replay(arguments)
            except OtherBranch as branch:
                path = branch.path
                self._note_wrong_branch(arguments)
                continue
            if result is not traces.NO_RESULT:
                if self._waste:
                    self._waste -= 1
                if path:
                    self._remember(key, [trace, *(each for each in known if each is not trace)])
                return result
        if path and len(known) == _MOST_TRACES:
            raise Untraceable(_DEPENDS)
        return traces.NO_RESULT

    def _note_wrong_branch(self, arguments: Arguments) -> None:
        """The work up to the branch is done again, which on large arrays costs more than a replay saves."""
        if any(owner.size > _LARGE for owner in arguments.owners):
            self._waste += _WASTE_PER_BRANCH
            if self._waste > _MOST_WASTE:
                raise Untraceable(_DEPENDS)

    def _unreplayed(self) -> Callable[..., Any]:
        """The function, with its loops on offer to the compiler."""
        if not self._may_have_loops:
            return self._function
        if self._loops is None:
            from clarray._jit.loops import Loops

            self._loops = Loops(inspect.unwrap(self._function), self._warn)
        self._loops.begin()
        return self._loops.function(self._function)  # type: ignore[no-any-return]

    def report(self) -> str:
        """Whether the calls so far are replayed, and what became of each loop, by line, with the reasons."""
        count = sum(len(known or ()) for known in self._traces.values())
        lines = [f"{self._name} has {count} trace{'s' * (count != 1)} to replay"]
        lines += [f"it is not replayed, because {reason}" for reason in self._obstacles]
        for file, line, text, verdict in sorted(set(self._loops.report())) if self._loops else ():
            lines += [f"line {line}{f' of {file}' * (file != self._place[0])}: {text}", f"    {verdict}"]
        return "\n".join(lines)

    @runtime.exclusive  # a trace lends the arguments' arrays new nodes, which no other thread's plan may take
    def _trace(self, key: Hashable, arguments: Arguments, fixed: dict[Any, Any], count: int, names: list[str]) -> Any:
        def call(values: Any) -> Any:
            positional, keywords = values if self._static or names else (values, fixed)
            rest = iter(positional)
            named = {name: fixed[name] if name in fixed else keywords[name] for name in names}
            return self._unreplayed()(*(fixed[k] if k in fixed else next(rest) for k in range(count)), **named)

        if (known := self._traces.get(key, [])) is None:  # another thread has given up
            return traces.NO_RESULT
        containers = list(trees.containers(arguments.values))
        keys = (name for each in containers if type(each) is dict for name in each)
        had_loops, self._may_have_loops = self._may_have_loops, True  # which stays so if not all code can be read
        taken = [(arguments.leaves[place], name) for place, name in arguments.fields]
        guards = Guards(self._function, *arguments.others, *map(type, containers), *keys, taken=taken)
        self._may_have_loops = had_loops or guards.has_loops
        if self._fields.choose_again(arguments, guards):
            raise _OtherFields
        current = [each for each in known if each.guards.expected.hold()]
        outcome, result = traces.record(call, guards, arguments, self._note_long_trace)
        if isinstance(outcome, Trace):
            self._remember(key, [outcome, *current][:_MOST_TRACES])
        elif self._fields.choose_again(arguments, guards) or (guards.has_caches and self._traces.get(key) != []):
            self._remember(key, [])  # the next call takes those fields, or finds the caches filled
        else:
            self._give_up(key, *outcome.args)
        return result

    @runtime.exclusive
    def _remember(self, key: Hashable, entry: list[Trace] | None) -> None:
        self._traces[key] = entry
        if len(self._traces) > _MOST_SIGNATURES:
            self._traces.pop(next(iter(self._traces)), None)

    @runtime.exclusive
    def _give_up(self, key: Hashable, reason: str, file: str = "", line: int = 0) -> None:
        """With its loops compiled, a function is quick without replays, and only its report tells of this."""
        self._remember(key, None)
        file, line = (file, line) if file else self._place
        self._obstacles[f"{reason} (line {line} of {file})"] = None
        if reason is not _OTHER_OUTCOME and not (self._loops and self._loops.has_compiled):
            self._warn(f"runs without jit, because {reason}", file, line)

    def _note_long_trace(self) -> None:
        if not (self._loops and self._loops.has_large_steps):
            what = "unrolls into very many steps, in a loop that is not compiled: see its `report()`"
            self._warn(what, *frames.up_to_user()[-1].line)

    def _warn(self, what: str, file: str, line: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn_explicit(f"{self._name} {what} (line {line} of {file})", UserWarning, file, line)


def _static_key(fixed: dict[Any, Any]) -> Hashable:
    try:
        hash(tuple(fixed.values()))
    except TypeError as error:
        raise TypeError(f"static arguments must be hashable: {error}") from None
    return tuple([(name, key_for(value)) for name, value in fixed.items()])


def jit(function: Any = None, /, *, static_argnames: str | Iterable[str] = (), **numbas: Any) -> Any:
    """Trace `function` once for each signature, then replay its kernels with no graph building.

    A signature is the nesting, shapes, types and aliasing of the arguments, and the values of those in
    `static_argnames`. Results, changes and errors are those of the plain function. Where a replay cannot be proved
    to give them, say because the function prints, it runs unjitted under one warning. Loops of many small steps, or
    that branch on array values, are compiled. `f.report()` tells what became of each.

    With Numba's signatures or options, such as `nopython=True`, this is `njit`.
    """
    if numbas or isinstance(function, str | list | tuple) or hasattr(function, "return_type"):
        if static_argnames:
            raise TypeError("static_argnames cannot be given with Numba's signatures or options")
        return njit(function, **numbas)
    static = (static_argnames,) if isinstance(static_argnames, str) else tuple(static_argnames)
    if function is None:
        return lambda function: jit(function, static_argnames=static)
    if not callable(function):
        raise TypeError(f"jit takes a function, not {function!r}: signatures are found from the arguments")
    return _Jitted(function, static)
