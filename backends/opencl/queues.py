"""The queue on which kernels run, in order."""

import pyopencl as cl


class Queues:
    """Timing makes each launch half again as slow, so it has a queue of its own that only profiles use."""

    def __init__(self, context: cl.Context) -> None:
        self.context = context
        self.is_timed = False
        self.current = cl.CommandQueue(context)
        self._other = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def switch(self) -> None:
        self.current.finish()
        self.current, self._other, self.is_timed = self._other, self.current, not self.is_timed
