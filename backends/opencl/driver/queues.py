"""The queue on which kernels run, in order.

OpenCL cannot take a launch back, so whatever follows Ctrl-C waits for all that is queued. The queue is therefore kept
short. Each launch has a share, which is its estimated part of a full queue: see `launch/watchdog.py`.
"""

from typing import NamedTuple

import pyopencl as cl

from clarray.backends.base import Backend
from clarray.backends.support import interrupts
from clarray.backends.support.workers import Workers

_PROPERTIES = cl.command_queue_properties
_MILESTONE = 0.25  # of a full queue
_LONG_WAIT = 1.0  # likewise. A shorter one is not worth the delay that waking another thread adds


class _Milestone(NamedTuple):
    event: cl.Event
    share: float  # of all launches since the milestone before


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
        self.is_full = False
        self._milestones: tuple[_Milestone, ...] = ()
        self._share = 0.0  # since the last milestone
        self._waiter = Workers(1, "clarray-wait")

    def new(self, properties: int = 0) -> cl.CommandQueue:
        return cl.CommandQueue(self.context, self._handle, properties)

    def switch(self) -> None:
        self.finish()
        self.current, self._other, self.is_timed = self._other, self.current, not self.is_timed

    def note_launch(self, event: cl.Event, share: float) -> None:
        self._share += share
        if self._share >= _MILESTONE:
            self._keep((*self._milestones, _Milestone(event, self._share)))
            self._share = 0.0

    def _keep(self, milestones: tuple[_Milestone, ...]) -> None:
        """The newest does not count, so that the device has work while the host prepares more."""
        self._milestones, self.is_full = milestones, sum(each.share for each in milestones[:-1]) >= 1

    def make_room(self) -> None:
        while self.is_full:
            self._pass(1)

    def catch_up(self) -> None:
        """Wait until so little is queued that a call may block. Ctrl-C ends this and all other waits here."""
        self._share = 0.0
        if self._milestones:
            self._pass(len(self._milestones))

    def _pass(self, count: int) -> None:
        milestones = self._milestones
        try:
            for each in milestones[:count][-1:]:
                self.wait_for(each.event)
        except cl.Error:
            self._keep(())  # or one failed launch would fail every later wait
            raise
        self._keep(milestones[count:])

    def finish(self) -> None:
        self.catch_up()
        self.current.finish()

    def wait_for(self, event: cl.Event | None) -> None:
        """Python handles no signal inside a driver's call, so another thread does a wait that may be long."""
        if event is None:
            return
        may_be_long = self._milestones and sum(each.share for each in self._milestones) >= _LONG_WAIT
        if may_be_long and event.command_execution_status > cl.command_execution_status.COMPLETE:
            self.current.flush()
            interrupts.wait_for(waiting := self._waiter.submit(event.wait))
            waiting.result()
        else:
            event.wait()
