"""Work in a child process, under limits on time and memory, because a driver may abort, hang or eat all memory."""

import faulthandler
import json
import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

import psutil

from clarray.ops.ir.sizes import format_bytes

Message = dict[str, Any]
Work = Callable[[Message], Iterable[Message]]

_ANSWER = "answer: "  # marks our lines among whatever the driver prints
_LAST: Message = {}
_POLL_SECONDS = 0.02
_WEIGHING_SECONDS = 0.2  # finding a process's children means looking at every process
_PIPE_BYTES = 1 << 16
_KILLED = -9
_LONGEST_STEP = 1.0  # seconds. If the clock jumps further, this process was suspended, which is not the child's fault

is_serving = False  # whether this process is such a child


class Died(Exception):
    """The child ended early, or was ended. The message says how."""


class Killed(Died):
    """The child was ended for a reason that may pass, as on a busy machine."""


class Hung(Killed):
    """The child took too long."""


class Looped(Died):
    """The child computed for too long, which a busy machine does not explain."""


def can_start() -> bool:
    """Whether `sys.executable` is a Python. It may be a frozen program, or an application that embeds Python."""
    return not getattr(sys, "frozen", False) and "python" in Path(sys.executable or "").name.lower()


def command_for(work: Work) -> list[str]:
    """The command by which a child serves this function, which is a module's own."""
    code = f"import {__name__}, {work.__module__}; {__name__}.serve({work.__module__}.{work.__name__})"
    return [sys.executable, "-P", "-c", code]


def bare_command_for(work: Work) -> list[str]:
    """`command_for`, for a module that needs little of clarray. An empty package saves importing the rest."""
    *python, code = command_for(work)
    folders = [os.path.abspath(each) for each in sys.modules["clarray"].__path__]
    package = f"sys.modules['clarray'] = package = type(sys)('clarray'); package.__path__ = {folders!a}"
    no_blas_threads = "os.environ.update(OPENBLAS_NUM_THREADS='1', MKL_NUM_THREADS='1')"
    return [*python, f"import os, sys; {package}; {no_blas_threads}; {code}"]


def _import_path() -> str:
    """This process's, but for the working folder: it may have changed, and hold a script such as `random.py`."""
    folders = [each for each in map(str, sys.path) if os.path.isabs(each)]
    own = str(Path(sys.modules["clarray"].__path__[0]).absolute().parent)
    return os.pathsep.join(folders if own in folders else [own, *folders])


def answers(
    command: Sequence[str],
    job: Message,
    seconds: float,
    memory: int,
    busy_seconds: float = math.inf,
    stop: threading.Event | None = None,
) -> Generator[Message, Message | None, None]:
    """What a child that calls `serve` answers. What is sent to this generator comes out of the child's `requests`.

    It has so many bytes, and so many seconds for each answer, in `busy_seconds` of which it may keep a processor busy.
    Another thread can end it by setting `stop`.
    """
    child = psutil.Popen(
        [*command, json.dumps({**job, "parent": os.getpid(), "seconds": seconds})],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, "PYTHONPATH": _import_path()},
        # Away from the terminal, or Ctrl-C would look like the driver's fault to a thread that it does not reach.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    parent = os.getpid()
    try:
        yield from _watch(child, seconds, memory, busy_seconds, stop)
    finally:
        if os.getpid() == parent:  # a forked process must leave the child to its parent
            _end(child)


def _end(child: psutil.Popen) -> None:
    for each in _family(child):
        with suppress(psutil.Error):
            each.kill()
    child.stdout.close()
    with suppress(OSError):
        child.stdin.close()
    with suppress(psutil.Error):  # a process that is stuck in the driver may never end
        child.wait(5)


def _watch(
    child: psutil.Popen, seconds: float, memory: int, busy_seconds: float, stop: threading.Event | None
) -> Generator[Message, Message | None, None]:
    now = weighed = time.monotonic()
    computed, busy, waited, unread, said = 0.0, 0.0, 0.0, b"", list[str]()
    while True:
        before, now, status, new = now, time.monotonic(), child.poll(), _available(child.stdout)
        waited += min(now - before, _LONGEST_STEP)
        has_ended = status is not None and not new
        *lines, unread = (unread + new + b"\n" * has_ended).split(b"\n")
        for line in filter(None, (each.decode(errors="replace").strip() for each in lines)):
            if not line.startswith(_ANSWER):
                if "error:" not in "".join(said).lower():  # a stack dump may follow the complaint
                    said = [line]
                continue
            if (answer := json.JSONDecoder().raw_decode(line, len(_ANSWER))[0]) == _LAST:
                return
            if (request := (yield answer)) is not None:
                with suppress(OSError):  # its death is noticed below
                    child.stdin.write(json.dumps(request).encode() + b"\n")
                    child.stdin.flush()
            now, waited, said, busy = time.monotonic(), 0.0, [], 0.0
        if has_ended:
            raise (Killed if status == _KILLED else Died)(": ".join([f"exit status {status}", *said])[:200])
        if stop is not None and stop.is_set():
            raise Killed("it was no longer wanted")
        if waited > seconds:
            raise Hung(f"no answer in {seconds:g} s")
        if now > weighed + _WEIGHING_SECONDS:
            size, total = _usage(child)
            busy += min(now - weighed, max(total - computed, 0))  # many threads at once count as one
            weighed, computed = now, total
            if size > memory:
                raise Died(f"it took over {format_bytes(memory)} of memory")
            if busy > busy_seconds:
                raise Looped(f"no answer after {busy_seconds:g} s of work")
        if not new:
            _pause(child.stdout)


def _pause(pipe: IO[bytes]) -> None:
    """For a moment, or until there is something to read."""
    if sys.platform == "win32":
        time.sleep(_POLL_SECONDS)
        return
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    if any(not events & select.POLLIN for _, events in poll.poll(_POLL_SECONDS * 1000)):
        time.sleep(_POLL_SECONDS)  # the pipe is closed, and the child has yet to end


def _available(pipe: IO[bytes]) -> bytes:
    """Never waits: a compiler that the driver started can hold the pipe open after the child's death."""
    try:
        if sys.platform == "win32":
            import _winapi
            import msvcrt

            if not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0]:
                return b""
        else:
            os.set_blocking(pipe.fileno(), False)
        return os.read(pipe.fileno(), _PIPE_BYTES)
    except (BlockingIOError, BrokenPipeError):
        return b""


def _family(child: psutil.Process) -> list[psutil.Process]:
    """Drivers start compilers and linkers, and on Windows a virtual environment's Python starts the real one."""
    try:
        return [child, *child.children(recursive=True)]
    except psutil.Error:
        return [child]


def _usage(child: psutil.Process) -> tuple[int, float]:
    """The bytes and processor seconds of it and its descendants."""
    size, seconds = 0, 0.0
    for each in _family(child):
        with suppress(psutil.Error):
            size += each.memory_info().rss
            seconds += sum(each.cpu_times()[:2])
    return size, seconds


def serve(work: Work) -> NoReturn:
    """The child's side: pass the job to `work`, and send back what it yields."""
    global is_serving
    is_serving, job = True, _job()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an abort is expected here
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or a driver could not wait for its linker
    threading.Thread(target=_end_with, args=[psutil.Process(job["parent"])], daemon=True).start()
    _set_alarm()
    for answer in work(job):
        _send(answer)
        _set_alarm()
    _send(_LAST)
    os._exit(0)  # a driver that was upset may hang in its clean-up


def requests() -> Iterator[Message]:
    """The child's side: what the parent sends. Waiting for that has no time limit."""
    while True:
        faulthandler.cancel_dump_traceback_later()
        if not (line := sys.stdin.buffer.readline()):
            return
        _set_alarm()
        yield json.loads(line)


def _job() -> Message:
    job: Message = json.loads(sys.argv[-1])
    return job


def _set_alarm() -> None:
    """In case a driver hangs with the GIL held, and the parent has gone."""
    faulthandler.dump_traceback_later(2 * _job()["seconds"], exit=True)


def _send(answer: Message) -> None:
    os.write(1, f"\n{_ANSWER}{json.dumps(answer)}\n".encode())


def _end_with(parent: psutil.Process) -> None:
    with suppress(psutil.Error):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)
