"""Mutable handles over immutable values: the state of an array, and how it is read and written."""

from math import prod
from typing import Any, Self
from weakref import ref

from clarray._core.values.reinterpret import reinterpret, written_through
from clarray.backends.host import pages, tracing
from clarray.backends.host.retention import arrays as _pending_arrays
from clarray.backends.host.retention import growth as _growth
from clarray.backends.runtime import apart_from_files, exclusive, lock, placements
from clarray.backends.runtime.backlog import ALL_WATCHED, WRITES_WATCHED, relieve
from clarray.ops.ir import elementwise, graph, references
from clarray.ops.ir.dtypes import DType, Shape
from clarray.ops.ir.layout import Layout, Window, as_layout, dense
from clarray.ops.ir.node import CLOCK, FROM_FILE, SCALAR, Node
from clarray.ops.ir.primitives import Assign, Reshape, View
from clarray.ops.rewrite.parts import ends_in_product

_ends_in_product = exclusive(ends_in_product)


class Handle:
    """An owner points to a node. A view points to an owner, and has a window on the owner's value.

    A write points the owner to a new node, so views see it and expressions recorded earlier do not. A function that
    changes some elements by reading all and writing all must be `exclusive`, since threads may change the others.
    """

    __slots__ = ("__weakref__", "_owner", "_value", "_window", "_writeable")

    _owner: "Handle | None"
    _value: Node  # owners only
    _window: Any  # a `Window` for a view, and for a true array of no dimensions. None for other owners

    def __init__(
        self,
        shape: Any,
        dtype: Any = None,
        buffer: Any = None,
        offset: int = 0,
        strides: Any = None,
        order: str | None = None,
    ) -> None:
        """The arguments are those of NumPy's `ndarray`. clarray itself passes a node, and nothing else."""
        if type(shape) is Node:
            self._owning(shape)
        else:
            self._owner, self._window, self._writeable = None, None, True
            self._construct(shape, dtype, buffer, strides, order)

    def _owning(self, node: Node) -> Self:
        """Begin as the owner of this value. Operators call this on a bare object, which is quicker than the class."""
        self._value = node
        self._owner = self._window = None
        self._writeable = True
        if node.is_heavy or _growth.is_crowded:
            _pending_arrays[id(self)] = ref(self)
        if CLOCK.now - node.born > ALL_WATCHED:
            relieve(node)
        return self

    def _construct(self, shape: Any, dtype: Any, buffer: Any, strides: Any, order: str | None) -> None:
        raise NotImplementedError

    def _select(self, key: Any) -> "Handle":
        """Index by a key with arrays in it."""
        raise NotImplementedError

    def _assign(self, key: Any, value: Any) -> None:
        """Write through a key with arrays in it."""
        raise NotImplementedError

    @property
    def _layout(self) -> Layout | None:
        """The window as an offset and strides. Most slices are only read or written, which needs neither."""
        if type(self._window) is tuple:
            self._window = as_layout(self._window)
        layout: Layout | None = self._window
        return layout

    @_layout.setter
    def _layout(self, layout: Layout | None) -> None:
        self._window = layout

    @property
    def shape(self) -> Shape:
        return self._value.shape if self._window is None else self._window[1]

    @property
    def dtype(self) -> DType:
        return self._value.dtype if self._owner is None else self._owner._value.dtype

    @property
    def ndim(self) -> int:
        return len(self._value.shape if self._window is None else self._window[1])

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def _root(self) -> "Handle":
        return self if self._owner is None else self._owner

    @property
    def _base(self) -> "Handle | None":
        """The array that holds a view's elements."""
        return self._owner.whole if isinstance(self._owner, Component) else self._owner

    @property
    def _holder(self) -> "Handle":
        return self if (base := self._base) is None else base

    @property
    def _is_scalar(self) -> bool:
        """Whether NumPy would have an immutable scalar here. A true 0-d array has a window."""
        return self._window is None and not self._value.shape

    def _as_true_array(self) -> Self:
        if self._window is None and not self._value.shape:
            self._window = dense(())
        return self

    def _where(self) -> Layout:
        return dense(self._value.shape) if self._window is None else as_layout(self._window)

    def _view(self, window: Window, writeable: bool = True) -> Self:
        view = object.__new__(type(self))
        view._owner = self if self._owner is None else self._owner
        view._window, view._writeable = window, writeable and self._writeable
        return view

    def _component(self, part: str) -> Self:
        """A view of the "real" or "imag" part of a complex array."""
        view = self._view(self._where())
        view._owner = Component(self._root, part)
        return view

    def _reinterpreted(self, dtype: DType) -> Self:
        """A view of the same bytes as another type."""
        owner = Component(self._view(self._where()), dtype)
        view = self._view(owner._where())
        view._owner = owner
        return view

    def _read(self) -> Node:
        """The value as it is now."""
        if self._owner is None:
            return self._value
        whole = self._owner._value
        if whole.inputs and type(whole.op) is not Assign and references.is_only_at(self, "_owner"):
            self._narrow()
            whole = self._owner._value
        window = self._window
        return graph.read_slice(whole, window) if type(window) is tuple else graph.read(whole, window)

    def _narrow(self) -> None:
        """Give a small view of a pending product that nothing else reaches its own value, to compute only that."""
        if self._owner is None or not references.is_only_at(self, "_owner") or isinstance(self._owner, Component):
            return
        whole = self._owner._value
        if whole.inputs and 0 < 2 * self.size <= whole.size and _ends_in_product(whole):
            part = type(self)(graph.read(whole, self._where()))._as_true_array()
            self._owner, self._window = part, dense(part.shape)

    def _write(self, node: Node, window: Window | None = None) -> None:
        """Take a new value, which is cast and broadcast to fit. With `window`, only that part of the owner does."""
        if not self._writeable:
            raise ValueError("assignment destination is read-only")
        if node.born == FROM_FILE and _only_moves(node):
            node = apart_from_files(node)  # `out[...] = mapped` is a copy
        if self._owner is None and window is None:
            node = self._replace(node, None)
        else:
            with lock:  # the new value is made from the old one, so another thread's write in between would be lost
                node = (self if self._owner is None else self._owner)._replace(node, window or self._window)
        if CLOCK.now - node.born > WRITES_WATCHED:
            relieve(node, True)

    def _replace(self, node: Node, window: Any) -> Node:
        """Point an owner to its new value. Once this returns, no variable keeps the old one from being overwritten."""
        old = self._value
        shape = old.shape if window is None else window[1]
        if node.dtype is not old.dtype:
            node = graph.cast(node, old.dtype)
        if node.shape != shape:
            node = graph.broadcast(trimmed_to_fit(node, shape) if node.shape else node, shape)
        if type(window) is tuple:
            write = pages.write_element if old.facts and node.op is SCALAR else graph.write_slice
            node = write(old, window, node)
        elif window is not None:
            node = graph.write(old, window, node)
        if node.placement is not old.placement:
            placements.keep(node, old.placement)
        self._value = node
        if node.is_heavy or _growth.is_crowded:
            _pending_arrays[id(self)] = ref(self)
        return node


class Component(Handle):
    """The owner of views whose value lives in another array, `source`.

    `part` is "real" or "imag" for that part of a complex array, or else the type as which its bytes are read.
    """

    __slots__ = ("_known", "part", "source")

    def __init__(self, source: Handle, part: str | DType) -> None:
        self.source, self.part = source, part
        self._owner, self._window, self._writeable = None, None, True
        self._known: tuple[Node, Node] | None = None  # a value of the whole, and those bytes as the other type

    @property
    def whole(self) -> Handle:
        source = self.source
        return source.whole if isinstance(source, Component) else source._holder

    @property
    def _value(self) -> Node:
        if isinstance(self.part, str):
            return self._part_of_source(self.part)
        if tracing.tracer.get() is not None:  # a trace must show how the value follows from the whole
            return reinterpret(self.source._read(), self.part)
        known, whole = self._known, self.whole._value
        if known is None or known[0] is not whole:
            known = self._known = whole, reinterpret(self.source._read(), self.part)
        return known[1]

    @_value.setter
    def _value(self, node: Node) -> None:
        if isinstance(self.part, str):
            parts = (node if part == self.part else self._part_of_source(part) for part in ("real", "imag"))
            self.source._write(graph.apply(elementwise.from_components(self.source.dtype), *parts))
        else:
            self.source._write(written_through(self.source._read(), node))
            self._known = self.whole._value, node

    def _part_of_source(self, part: str) -> Node:
        return graph.apply(elementwise.component(part, self.source.dtype), self.source._value)


@exclusive
def _only_moves(node: Node) -> bool:
    """Whether it is a stored value, or a view of one."""
    while node.inputs and isinstance(node.op, Reshape | View):
        node = node.inputs[0]
    return not node.inputs


def trimmed_to_fit(node: Node, shape: Shape) -> Node:
    """A value to be written, without the leading axes that keep it from broadcasting to `shape`."""
    if node.shape == shape:
        return node
    extra = max(len(node.shape) - len(shape), 0)
    trimmed = node.shape[extra:]
    fits = all(given in (1, wanted) for given, wanted in zip(trimmed[::-1], shape[::-1], strict=False))
    if not fits or prod(node.shape[:extra]) != 1:
        given, wanted = (str(each).replace(" ", "") for each in (node.shape, shape))
        raise ValueError(f"could not broadcast input array from shape {given} into shape {wanted}")
    return graph.reshape(node, trimmed)
