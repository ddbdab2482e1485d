"""The queue on which kernels run, in order."""

import pyopencl as cl

from clarray.backends.base import Backend

_PROPERTIES = cl.command_queue_properties


class Queues:
    """Timing makes each launch half again as slow, so it has a queue of its own that only profiles use."""

    def __init__(self, handle: cl.Device, backend: Backend, adopted: cl.CommandQueue | None = None) -> None:
        self._handle, self.backend = handle, backend
        self.context = cl.Context([handle]) if adopted is None else adopted.context
        self.is_timed = False
        if adopted is None or adopted.properties & _PROPERTIES.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            adopted = self.new()
        self.plain: cl.CommandQueue = adopted
        self.current: cl.CommandQueue = adopted
        self._other = self.new(_PROPERTIES.PROFILING_ENABLE)

    def new(self, properties: int = 0) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, self._handle, properties)

    def switch(self) -> None:
        self.current.finish()
        self.current, self._other, self.is_timed = self._other, self.current, not self.is_timed
