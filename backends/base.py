"""What every backend offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.node import Node
from clarray.ops.ir.placement import Placement
from clarray.ops.ir.primitives import CustomCall
from clarray.ops.ir.tiling import Box, whole
from clarray.ops.schedule.steps import Schedule
from clarray.ops.tracing.trace import Structure


@dataclass(frozen=True)
class DeviceInfo:
    """A usable device. It can be passed wherever one is named: to `config`, `to_device` and `device=`."""

    index: int | None  # in `clarray.devices()`, which lists neither the interpreter nor a caller's context
    name: str
    kind: str
    vendor: str = ""
    driver: str = ""
    memory: int = 0
    max_buffer: int = 0
    has_float64: bool = True
    queue: Any = field(default=None, repr=False)  # the pyopencl queue that clarray has adopted, if any

    def __str__(self) -> str:
        if self.queue is not None:
            return f"{self.name} in the pyopencl context {self.queue.context.int_ptr:#x}"
        return f"the {self.name}" if self.index is None else f"device {self.index} ({self.name})"


class Storage(ABC):
    """A computed value."""

    __slots__ = ()
    backend: "Backend"
    shape: Shape
    dtype: DType

    @property
    def reads_file(self) -> bool:
        """Whether some of it still lies only in the user's file."""
        return False

    @abstractmethod
    def alias(self) -> "Storage":
        """An equal value that costs nothing, for another node."""


class Backend(ABC):
    """Runs graphs. Callers hold the runtime's lock."""

    name: str
    placement: Placement | None = None  # a backend with none does the work of every placement while it is the default
    has_double = True
    has_loans = False  # whether pyopencl arrays may share its buffers, which could then change under a node
    is_large_gpu = False  # one that only large problems keep busy

    @property
    def info(self) -> DeviceInfo:
        return DeviceInfo(None, self.name, "numpy")

    @property
    def members(self) -> Sequence["Backend"]:
        """The backends that do this one's work."""
        return (self,)

    def take(self, storage: Storage) -> Storage:
        """The value on this backend, wherever it was computed."""
        if storage.backend is self:
            return storage
        return self.store(storage.backend.fetch(storage, whole(storage.shape)), storage.dtype)

    @abstractmethod
    def store(self, array: HostArray, dtype: DType, borrow: bool = False) -> Storage:
        """Copy `array` in as `dtype`. With `borrow`, the array never changes and is read when needed."""

    @abstractmethod
    def fetch(self, storage: Storage, box: Box) -> HostArray:
        """A new host array with this part of a value."""

    @abstractmethod
    def compute(self, nodes: list[Node], structure: Structure) -> None:
        """Resolve a traced graph's outputs. Empties `nodes`, so that spent values can be freed."""

    def replay(
        self,
        schedule: Schedule,
        inputs: list[Storage],
        scalars: Mapping[int, Any],
        places: Mapping[int, int],
        values: list[Any],
    ) -> None:
        """Run a schedule with no graph. The value of traced node k goes to `values[places[k]]`."""
        raise NotImplementedError

    @abstractmethod
    def call(self, op: CustomCall, inputs: Sequence[Node]) -> tuple[Storage, ...]:
        """Run a custom call on computed nodes, or views of them."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all work that has been started."""

    @abstractmethod
    def bytes_in_use(self) -> int:
        """Device memory that values and scratch take now."""

    @abstractmethod
    def pending_bytes_limit(self) -> int:
        """How much memory a graph may keep alive before it runs by itself."""
