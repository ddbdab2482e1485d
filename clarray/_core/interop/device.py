"""Where arrays live: the `device=` of creation functions, `Array.device` and `Array.to_device`."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

from clarray._core.support.tracebacks import BAD_INPUT, shorten
from clarray._core.values.handle import Component, Handle
from clarray._core.values.orders import in_order, is_fortran
from clarray.backends import runtime
from clarray.backends.base import DeviceInfo
from clarray.backends.runtime import placements, selection
from clarray.backends.support import frames
from clarray.ops.ir import graph
from clarray.ops.ir.node import Node
from clarray.ops.ir.placement import Placement

DeviceLike: TypeAlias = object  # a name, an index, a `DeviceInfo`, or a pyopencl queue or context
Function = TypeVar("Function", bound=Callable[..., Any])
H = TypeVar("H", bound=Handle)


def placement_of(array: Handle) -> Placement | None:
    return _stored_value(array).placement


def _stored_value(array: Handle) -> Node:
    owner = array._owner
    return (array if owner is None else owner.whole if type(owner) is Component else owner)._value


def device_of(array: Handle) -> DeviceInfo:
    """The device that works on the array. One that was made of host data alone settles there, so that this holds."""
    backend = placements.backend_at(placement_of(array))
    placements.settle(_stored_value(array), backend.placement)
    return backend.info


def to_device(array: H, device: DeviceLike, stream: None = None) -> H:
    """The array itself if it is on that device, and else a copy."""
    if stream is not None:
        raise ValueError("clarray has no streams: stream must be None")
    placement = placements.named(device)
    device_of(array)
    return _at(array, placement)


def _at(array: H, placement: Placement | None) -> H:
    placements.settle(_stored_value(array), placement)
    if placement is None or placement_of(array) is placement:
        return array
    node, axes = array._read(), tuple(reversed(range(array.ndim)))
    if is_fortran(array):
        return in_order(
            type(array), graph.transpose(runtime.copy_to(graph.transpose(node, axes), placement), axes), True
        )
    copy = type(array)(runtime.copy_to(node, placement))
    return copy if array._is_scalar else copy._as_true_array()


def creates(function: Function) -> Function:
    """For a function that makes arrays out of no others. It gains the keyword `device`, and need not look at it.

    Without one, results live with the function's array arguments, or with `like`, or else on the default device.
    What clarray makes for its own use gets no placement, and so follows the operands that it meets.
    """

    @functools.wraps(function)
    def create(*args: Any, device: DeviceLike = None, **kwargs: Any) -> Any:
        if device is None and frames.is_internal_call():
            return function(*args, **kwargs)
        try:
            return made(function, args, kwargs, device)
        except BAD_INPUT as error:
            shorten(error)
            raise

    with suppress(ValueError):  # some of NumPy's readers have no signature
        create.__signature__ = _with_device(inspect.signature(function))  # type: ignore[attr-defined]
    return cast(Function, create)


def follows(function: Function) -> Function:
    """For a function that computes temporaries apart from its operands, or has results that do not depend on them.

    Those then go to the operands' device, where they would otherwise go to the default one.
    """

    @functools.wraps(function)
    def follow(*args: Any, **kwargs: Any) -> Any:
        if (placement := _placement_among(args, kwargs)) is None:
            return function(*args, **kwargs)
        return _placed(_called_at(placement, function, args, kwargs), placement, insists=False)

    return cast(Function, follow)


def made(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], device: DeviceLike) -> Any:
    """The results of a creation function, on their device."""
    if device is not None:
        placement = placements.named(device)
    elif placements.has_others(placement := selection.current_backend().placement):
        placement = _placement_among(args, kwargs) or placement
    else:
        return _placed(function(*args, **kwargs), placement, False)
    result = _called_at(placement, function, args, kwargs)
    placed = _placed(result, placement, device is not None)
    if placed is not result and kwargs.get("copy") is False:
        raise ValueError(f"Unable to avoid copy while moving an array from {device_of(result)} to {device_of(placed)}")
    return placed


def _placement_among(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Placement | None:
    for value in (*args, *kwargs.values()):
        if isinstance(value, Handle) and (placement := placement_of(value)) and placement.firm is placement:
            return placement
    return None


def _called_at(
    placement: Placement | None, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    token = placements.destination.set(placement)
    try:
        return function(*args, **kwargs)
    finally:
        placements.destination.reset(token)


def _placed(result: Any, placement: Placement | None, insists: bool) -> Any:
    if isinstance(result, Handle):
        placements.settle(result._value if result._owner is None else _stored_value(result), placement)
        return _at(result, placement) if insists else result
    if type(result) in (tuple, list):
        return type(result)([_placed(each, placement, insists) for each in result])
    return result


def _with_device(signature: inspect.Signature) -> inspect.Signature:
    device = inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None)
    if "device" in signature.parameters:
        return signature
    return signature.replace(parameters=sorted([*signature.parameters.values(), device], key=lambda each: each.kind))
