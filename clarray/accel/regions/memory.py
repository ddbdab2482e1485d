"""Which of a region's arrays have their values on the device.

Every array in a region is a real NumPy array, so views, aliases and flags are NumPy's own. A result of the device is
an empty array whose memory is not touched unless it is still alive when the region ends.

Kernels give no floating-point warnings. Each warning that NumPy gives comes with an infinity or a NaN, so computed
values are *unchecked* until the device has shown them to be finite, or they have gone into another unchecked value.
"""

import weakref
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from clarray.accel.regions.values import Unsuitable

NOT_FINITE = "it computes an infinity, a NaN or a number out of range, of which NumPy may warn"
_MOST_UNCHECKED = 6  # views of one array
_MOST_PARTS = 64
_LARGEST_PART = 0.25  # of an array, beyond which it goes up whole


class Place(NamedTuple):
    """Where a view lies in its root, in bytes."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any


def root_of(array: Any) -> Any:
    while (base := array.base) is not None and isinstance(base, np.ndarray):
        array = base
    return array


def memory_order(array: Any) -> tuple[int, ...]:
    """The axes, from the slowest to the fastest."""
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    strides = array.strides
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(strides[axis])))


def is_dense(array: Any) -> bool:
    return bool(array.flags.c_contiguous or array.transpose(memory_order(array)).flags.c_contiguous)


def _covers(array: Any, root: Any) -> bool:
    """Whether the view shows every byte of its root."""
    return array is root or (array.nbytes == root.nbytes and is_dense(array))


def _may_overlap(place: Place | None, array: Any, root: Any) -> bool:
    if place is None:
        return True
    view = np.ndarray(place.shape, place.dtype, root.transpose(memory_order(root)), place.offset, place.strides)
    return np.may_share_memory(view, array, max_work=100)  # type: ignore[arg-type, unused-ignore]


class Buffer(weakref.ref[Any]):
    """The device's side of a root, which is an array that is no view of another."""

    copy: Any = None  # of the whole, with its axes in memory order
    is_whole = False  # whether there is such a copy. A rehearsal makes none
    is_newer = False  # than the root's own memory
    is_result = False
    key: int
    address: int | None = None  # of the root's memory
    parts: dict[Place, Any]  # the device's arrays for views: copies, or with a whole copy, views of that
    part_bytes = 0.0
    unchecked: set[Place | None]  # None is the whole

    def place_of(self, array: Any) -> Place:
        if self.address is None:
            self.address = root_of(array).ctypes.data
        return Place(array.ctypes.data - self.address, array.shape, array.strides, array.dtype)


class Memory:
    def __init__(self, device: Any) -> None:
        """With no device, the region is only rehearsed: its work is counted, and no value is computed."""
        self.device = device
        self.work: dict[str, float] = defaultdict(float)
        self.weight = 1.0  # how many iterations the present one stands for
        self.written: list[Any] = []  # the roots that were there before, and have changed
        self._buffers: dict[int, Buffer] = {}
        self._dead: list[Buffer] = []
        self._waiting: list[tuple[Any, Any]] = []

    def count(self, unit: str, amount: float = 1) -> None:
        self.work[unit] += amount * self.weight

    def count_all(self, work: Mapping[str, float]) -> None:
        for unit, amount in work.items():
            self.work[unit] += amount * self.weight

    def _find(self, root: Any) -> Buffer | None:
        if self._dead:
            self._bury()
        if self.written and not root.flags.owndata and any(np.may_share_memory(root, each) for each in self.written):
            raise Unsuitable("it writes to memory that another object shares")
        return self._buffers.get(id(root))

    def _buffer(self, root: Any) -> Buffer:
        if (buffer := self._find(root)) is None:
            buffer = self._buffers[id(root)] = Buffer(root, self._dead.append)
            buffer.key, buffer.parts, buffer.unchecked = id(root), {}, set()
        return buffer

    def _bury(self) -> None:
        while self._dead:
            self._check(buffer := self._dead.pop())
            del self._buffers[buffer.key]

    def is_stale(self, array: Any) -> bool:
        """Whether only the device has its values."""
        return (buffer := self._find(root_of(array))) is not None and buffer.is_newer

    def _view(self, buffer: Buffer, place: Place | None) -> Any:
        return self.device and (buffer.copy if place is None else self.device.view(buffer.copy, place))

    def _upload(self, array: Any) -> Any:
        self.work["up"] += array.nbytes
        return self.device and self.device.upload(array)

    def _make_whole(self, buffer: Buffer, root: Any, keeps_values: bool = True) -> None:
        if not buffer.is_whole:
            stored = root.transpose(memory_order(root))
            buffer.copy = self._upload(stored) if keeps_values else self.device and self.device.blank(stored)
            buffer.is_whole, buffer.parts = True, {}

    @staticmethod
    def _is_plain_view(array: Any, root: Any, place: Place) -> bool:
        """Whether it shows whole elements of a dense root, or their real or imaginary parts."""
        if type(root) is not np.ndarray or not is_dense(root):
            return False
        is_part = root.dtype.kind == "c" and root.dtype.isnative and array.dtype == root.real.dtype
        is_aligned = not any(stride % root.itemsize for stride in array.strides) and array.flags.aligned
        return (array.dtype == root.dtype or is_part) and is_aligned and not place.offset % array.itemsize

    def read(self, array: Any) -> Any:
        """The device's array with the same values."""
        buffer = self._buffer(root := root_of(array))
        if array is root and buffer.is_whole and root.flags.c_contiguous:
            return buffer.copy
        if (place := buffer.place_of(array)) in buffer.parts:
            return buffer.parts[place]
        is_plain = self._is_plain_view(array, root, place)
        if not is_plain and buffer.is_newer:
            raise Unsuitable("it views a computed array as another type")
        buffer.part_bytes += array.nbytes * self.weight
        if not is_plain or not (buffer.is_whole or buffer.part_bytes > _LARGEST_PART * root.nbytes):
            return buffer.parts.setdefault(place, self._upload(array))
        self._make_whole(buffer, root)
        if len(buffer.parts) >= _MOST_PARTS:
            buffer.parts.clear()
        return buffer.parts.setdefault(place, self._view(buffer, place))

    def target(self, array: Any, is_overwritten: bool, keeps_infinities: bool = False) -> Any:
        """The device's array to write to in its stead. With `keeps_infinities`, what is not finite will stay so."""
        buffer = self._buffer(root := root_of(array))
        if not (array.flags.writeable and root.flags.writeable and root.flags.owndata):
            raise Unsuitable("it writes to an array that is read-only, or whose memory is another object's")
        if not buffer.is_newer:
            if not self._is_plain_view(array, root, buffer.place_of(array)):
                raise Unsuitable("it writes through a view of another type")
            self._make_whole(buffer, root, keeps_values=not (is_overwritten and _covers(array, root)))
            buffer.is_newer, buffer.parts = True, {}
            self.written.append(root)
        if buffer.unchecked:
            # The check of values that this write spares can wait, since a loop's next step often takes it on.
            spared = {each for each in buffer.unchecked if keeps_infinities or not _may_overlap(each, array, root)}
            spared = spared if len(spared) < _MOST_UNCHECKED else set()
            buffer.unchecked -= spared
            self._check(buffer)
            buffer.unchecked = spared
        return self.read(array)

    def adopt(self, root: Any, result: Any) -> None:
        """Make the device's result the value of a new, empty array."""
        buffer = self._buffer(root)
        buffer.is_whole = buffer.is_newer = buffer.is_result = True
        if self.device:
            buffer.copy = (result if root.flags.c_contiguous else result.transpose(memory_order(root))).copy()

    def fetch(self, array: Any) -> Any:
        """The values, in a new array. A rehearsal makes them up."""
        self.count("waits")
        self.count("down", array.nbytes)
        if not self.device:
            return np.broadcast_to(np.ones((), array.dtype), array.shape)
        values = np.empty_like(array)
        values[...] = self.device.fetch(self.read(array))
        if array.size == 1 and self.hand_on(array) and not np.isfinite(values):
            raise Unsuitable(NOT_FINITE)
        return values

    def mark_unchecked(self, array: Any) -> None:
        buffer = self._buffer(root := root_of(array))
        buffer.unchecked.add(None if _covers(array, root) else buffer.place_of(array))

    def hand_on(self, array: Any) -> bool:
        """The caller takes on the check of the values that this view shows. Returns whether there was one."""
        buffer = self._find(root := root_of(array))
        if buffer is None or not buffer.unchecked:
            return False
        if _covers(array, root):
            buffer.unchecked.clear()
            return True
        is_unchecked = (place := buffer.place_of(array)) in buffer.unchecked
        buffer.unchecked.discard(place)
        return is_unchecked

    def _check(self, buffer: Buffer) -> None:
        for place in buffer.unchecked:
            self.count("launches", 2)
            if self.device:
                self.device.require_finite(self._view(buffer, place))
        buffer.unchecked.clear()

    def _newer(self) -> list[tuple[Any, Buffer]]:
        self._bury()
        pairs = [(each(), each) for each in self._buffers.values() if each.is_newer]
        return [pair for pair in pairs if pair[0] is not None]

    def bytes_to_bring_back(self) -> int:
        return sum(root.nbytes for root, _ in self._newer())

    def start_last_work(self) -> None:
        """Plan all that is left together, so that it fuses."""
        self._bury()
        for buffer in list(self._buffers.values()):
            self._check(buffer)
        self.device.start([buffer.copy for _, buffer in self._newer()])

    def bring_back(self) -> None:
        """Fill the new arrays. The others wait for `write_back`."""
        self.device.verify()
        for root, buffer in self._newer():
            self.work["down"] += root.nbytes
            stored = root.transpose(memory_order(root))
            if buffer.is_result:
                self.device.fetch_into(stored, buffer.copy)
            else:
                self._waiting.append((stored, self.device.fetch(buffer.copy)))

    def write_back(self) -> None:
        self.device.write_all(self._waiting)

    def close(self) -> None:
        """`ndarray.resize` refuses an array to which there is a weak reference."""
        self._buffers.clear()
        self._dead.clear()
        self.written.clear()
        self._waiting.clear()
