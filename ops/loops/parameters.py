"""The parameters of a function that is to be compiled."""

import inspect
from types import FunctionType


def parameters_of(function: FunctionType) -> inspect.Signature:
    """Those of a decorator's wrapper are its own, whatever it says of the function inside."""
    # `functools.wraps` also copies a `__signature__`, which a ufunc has once anything has inspected it.
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)
