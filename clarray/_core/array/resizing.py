"""`Array.resize`."""

import gc
import math
from typing import TYPE_CHECKING

from clarray._core.support import precision
from clarray._core.support.namespace import unguarded
from clarray._core.values.handle import Component, Handle
from clarray._core.values.operands import ShapeLike, shape_of
from clarray.backends.runtime import placements
from clarray.ops.ir import graph
from clarray.ops.ir.layout import dense

if TYPE_CHECKING:
    from clarray._core.array import Array


def _views_of(array: Handle) -> list[Handle]:
    """The collector does not search what `gc.freeze` has set aside. If a view is there, so is the older array."""
    is_frozen = gc.get_freeze_count() and not any(each is array for each in gc.get_objects())
    if is_frozen:
        gc.collect()  # or the garbage of today would be frozen too
        gc.unfreeze()
    try:
        return [each for each in gc.get_referrers(array) if isinstance(each, Handle)]
    finally:
        if is_frozen:
            gc.freeze()


def resize(array: "Array", new_shape: ShapeLike, refcheck: bool, is_shared: bool) -> None:
    """Views are looked for only if `is_shared`, since that is slow."""
    shape = shape_of(new_shape)
    graph.check_size(shape, array.dtype)
    if not array._where().is_contiguous:
        raise ValueError("resize only works on C-contiguous arrays")
    if math.prod(shape) == array.size:
        array.shape = shape
        return
    if array._owner is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    for view in _views_of(array) if is_shared else ():
        if refcheck:
            raise ValueError("cannot resize an array that has views: use the resize function or refcheck=False")
        setattr(view, "source" if isinstance(view, Component) else "_owner", type(array)(array._value))
    with precision.double_if(True):  # the type stays
        resized, kept = unguarded.zeros(math.prod(shape), array.dtype), min(array.size, math.prod(shape))
    resized[:kept] = array.ravel()[:kept]
    placements.keep(resized._value, array._value.placement)
    array._value = graph.reshape(resized._read(), shape)
    array._layout = None if shape else dense(())
