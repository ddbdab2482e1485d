"""Other libraries' writes to clarray's arrays, which must arrive or raise."""

from dis import opname
from types import FrameType

from clarray._core.handle import Handle
from clarray.backends import runtime
from clarray.ops.dtypes import HostArray

# These convert their arguments with functions such as `atleast_1d`, and count on getting NumPy's arrays.
_HOST_LIBRARIES = ("matplotlib", "mpl_toolkits", "pandas", "scipy", "seaborn", "skimage", "statsmodels")
# The usual names of a parameter that is written to.
_OUTPUTS = frozenset(("dest", "destination", "dst", "out", "output"))
_DEEPEST_HELPER = 6  # calls, from a library's public function to its conversion


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_host_library(frame: FrameType) -> bool:
    return _package(frame) in _HOST_LIBRARIES


def copy_for(array: Handle, caller: FrameType) -> HostArray:
    """The array's values. They are read-only if the caller has the array for its output, so that no write is lost.

    Other copies stay writable, since compiled code often refuses read-only input.
    """
    is_output = False
    frame: FrameType | None = caller
    for _ in range(_DEEPEST_HELPER):
        if frame is None:
            break
        code = frame.f_code
        for name in _OUTPUTS.intersection(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]):
            if (package := _package(frame)) == "clarray" or package != _package(caller):
                break
            output = frame.f_locals.get(name)
            # Some functions of `scipy.ndimage` ignore an output that is not NumPy's, and so never convert it.
            if isinstance(output, Handle) and package in _HOST_LIBRARIES:
                raise TypeError(
                    f"{package} cannot write to a clarray array: leave `{name}` out, and assign the result to the array"
                )
            is_output = is_output or output is array
        frame = frame.f_back
    values = runtime.fetch(array._read())
    if is_output:
        values.flags.writeable = False
    return values


def refuse_shuffle(caller: FrameType | None) -> None:
    """For an assignment of one part of an array to another. NumPy's `shuffle` swaps rows as if they were copies.

    It is compiled and has no frame, so it shows as a caller that is in a call, and not in an assignment.
    """
    if caller is None or "shuffle" not in caller.f_code.co_names:
        return
    if opname[caller.f_code.co_code[caller.f_lasti]].startswith(("CALL", "PRECALL")):
        raise TypeError("NumPy's shuffle would repeat rows of a clarray array: use clarray.random's")
