"""Driver errors in words."""

import pyopencl as cl

from clarray.backends.errors import DeviceError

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


def in_words(error: cl.Error, device: str, doing: str) -> DeviceError:
    return DeviceError(
        f"the OpenCL driver of {device} failed in {doing} ({error}). Arrays computed earlier are unchanged. "
        "If this repeats, restart Python, then update the driver or choose another device: "
        "`clarray info` lists them."
    )
