"""Work in a child process, under limits on time and memory, because a driver may abort, hang or eat all memory."""

import faulthandler
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from typing import IO, Any, NoReturn

import psutil

from clarray.ops.sizes import format_bytes

Message = dict[str, Any]
Work = Callable[[Message], Iterable[Message]]

_ANSWER = "answer: "  # marks our lines among whatever the driver prints
_LAST: Message = {}
_POLL_SECONDS = 0.02


class Died(Exception):
    """The child ended early, or was ended. The message says how."""


class Hung(Died):
    """The child took too long."""


class Raised(Died):
    """Python itself ended the child, as after an exception."""


def command_for(work: Work) -> list[str]:
    """The command by which a child serves this function, which is a module's own."""
    code = f"import {__name__}, {work.__module__}; {__name__}.serve({work.__module__}.{work.__name__})"
    return [sys.executable, "-P", "-c", code]


def answers(command: Sequence[str], job: Message, seconds: float, memory: int) -> Generator[Message, None, None]:
    """What a child that calls `serve` answers. It has so many seconds for each answer, and so many bytes."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [*command, json.dumps({**job, "parent": os.getpid(), "seconds": seconds})]
    # Not a pipe, which a compiler that the driver started could hold open after the child's death.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, "output")
        with open(path, "ab") as sink, open(path, "rb") as output:
            child = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, env=environment)
            try:
                yield from _watch(child, output, seconds, memory)
            finally:
                for each in _family(child):
                    with suppress(psutil.Error):
                        each.kill()
                with suppress(psutil.Error):  # a process that is stuck in the driver may never end
                    child.wait(5)


def _watch(child: psutil.Popen, output: IO[bytes], seconds: float, memory: int) -> Generator[Message, None, None]:
    deadline, unread, said = time.monotonic() + seconds, b"", list[str]()
    while True:
        status = child.poll()
        *lines, unread = (unread + output.read() + b"\n" * (status is not None)).split(b"\n")
        for line in filter(None, (each.decode(errors="replace").strip() for each in lines)):
            if not line.startswith(_ANSWER):
                said = [line]
                continue
            if (answer := json.JSONDecoder().raw_decode(line, len(_ANSWER))[0]) == _LAST:
                return
            yield answer
            deadline, said = time.monotonic() + seconds, []
        if status is not None:
            raise (Raised if status in (0, 1, 2) else Died)(": ".join([f"exit status {status}", *said])[:200])
        if time.monotonic() > deadline:
            raise Hung(f"no answer in {seconds:g} s")
        if sum(map(_bytes_of, _family(child))) > memory:
            raise Died(f"it took over {format_bytes(memory)} of memory")
        time.sleep(_POLL_SECONDS)


def _family(child: psutil.Process) -> list[psutil.Process]:
    """Drivers start compilers and linkers, and on Windows a virtual environment's Python starts the real one."""
    try:
        return [child, *child.children(recursive=True)]
    except psutil.Error:
        return [child]


def _bytes_of(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def serve(work: Work) -> NoReturn:
    """The child's side: pass the job to `work`, and send back what it yields."""
    job = json.loads(sys.argv[-1])
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an abort is expected here
    threading.Thread(target=_end_with, args=[psutil.Process(job["parent"])], daemon=True).start()
    faulthandler.dump_traceback_later(2 * job["seconds"], exit=True)  # if a driver hangs with the GIL held
    for answer in work(job):
        _send(answer)
        faulthandler.dump_traceback_later(2 * job["seconds"], exit=True)
    _send(_LAST)
    os._exit(0)  # a driver that was upset may hang in its clean-up


def _send(answer: Message) -> None:
    os.write(1, f"\n{_ANSWER}{json.dumps(answer)}\n".encode())


def _end_with(parent: psutil.Process) -> None:
    with suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)
