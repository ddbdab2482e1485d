"""Driver errors in words."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from clarray.backends.support.errors import DeviceError

_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def _code(error: cl.Error) -> int | None:
    try:
        return int(error.code)
    except AttributeError:  # pyopencl also raises its errors with a plain message
        return None


def is_out_of_memory(error: cl.Error) -> bool:
    return isinstance(error, cl.MemoryError) or _code(error) in _OUT_OF_MEMORY


def may_be_the_kernel(error: cl.Error) -> bool:
    """A launch that needs too many registers or too much local memory gets one of the codes for lack of memory."""
    return bool(_code(error) == cl.status_code.OUT_OF_RESOURCES)


def gist(error: Exception) -> str:
    """One line of a message: the compiler's own complaint, if there is one."""
    lines = [line.strip() for line in str(error).splitlines()] or [type(error).__name__]
    complaint = next((line for line in lines if "error:" in line.lower()), lines[0])
    return complaint.partition(". Arrays computed")[0].removeprefix("the OpenCL driver of ")[:300]


def in_words(error: cl.Error, device: str, doing: str) -> DeviceError:
    return DeviceError(
        f"the OpenCL driver of {device} failed in {doing} ({error}). Arrays computed earlier are unchanged. "
        "If this repeats, restart Python, then update the driver or choose another device: "
        "`clarray info` lists them."
    )


@contextmanager
def tolerating_refusal() -> Iterator[None]:
    """For a self-test, which a driver may fail by refusing its kernel. A lack of memory says nothing of that kernel."""
    try:
        yield
    except DeviceError:
        pass
    except cl.Error as error:
        if is_out_of_memory(error) and not may_be_the_kernel(error):
            raise
