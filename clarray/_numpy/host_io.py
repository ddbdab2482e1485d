"""Text, buffers and archives. NumPy parses and formats them, which is a fallback only if the result stays NumPy's."""

import functools
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from clarray._core.array import Array, printing
from clarray._core.interop.device import creates
from clarray._core.interop.host import from_host, to_host, with_host_arguments
from clarray._numpy import files
from clarray.backends.host import fallback

__all__ = [
    "array2string", "array_repr", "array_str", "format_float_positional", "format_float_scientific", "frombuffer",
    "fromfile", "fromiter", "fromstring", "genfromtxt", "loadtxt", "savetxt", "savez", "savez_compressed",
]  # fmt: skip


def _reader(name: str) -> Callable[..., Any]:
    @creates
    @functools.wraps(getattr(np, name, _reader))  # a name that NumPy drops must fail at its call, not at the import
    def read(*args: Any, like: Array | None = None, **kwargs: Any) -> Any:
        if like is not None and not isinstance(like, Array):
            kwargs["like"] = like
        result = getattr(np, name)(*args, **kwargs)
        if name == "frombuffer" and result.flags.writeable and "like" not in kwargs:
            fallback.announce("numpy.frombuffer", "is to share a buffer that can be written")
            return result
        return result if "like" in kwargs else from_host(result, f"numpy.{name}")

    return read


frombuffer, fromfile, fromiter = map(_reader, ("frombuffer", "fromfile", "fromiter"))
fromstring, genfromtxt, loadtxt = map(_reader, ("fromstring", "genfromtxt", "loadtxt"))


def savez(file: files.File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Write several arrays to one `.npz` archive.

    They are written in pieces, so they may be larger than memory. If that fails, an older file stays as it was.
    """
    _archive(file, args, kwds, allow_pickle, is_compressed=False)


def savez_compressed(file: files.File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """`savez`, with compression."""
    _archive(file, args, kwds, allow_pickle, is_compressed=True)


def _archive(
    file: files.File, unnamed: tuple[Any, ...], named: dict[str, Any], allow_pickle: bool, is_compressed: bool
) -> None:
    import zipfile  # it is slow to import

    for index, array in enumerate(unnamed):
        if (name := f"arr_{index}") in named:
            raise ValueError(f"Cannot use un-named variables and keyword {name}")
        named[name] = array
    members = {name: files.as_npy(_as_member(array), allow_pickle) for name, array in named.items()}

    def write(opened: IO[bytes]) -> None:
        with zipfile.ZipFile(opened, "w", zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED) as archive:
            for name, (_, write_member) in members.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    write_member(member)

    files.write_to(file, ".npz", sum(size for size, _ in members.values()), write)


def _as_member(value: Any) -> Any:
    """Arrays inside a list or a dict are saved as NumPy's, so that NumPy alone can load them."""
    return value if isinstance(value, Array) else to_host(value)


savetxt = with_host_arguments(np.savetxt)
format_float_positional = with_host_arguments(np.format_float_positional)
format_float_scientific = with_host_arguments(np.format_float_scientific)
_PARSED = "NumPy reads it on the host, and the result is copied to the device."
_HELP = {
    "format_float_positional": "One number as text, with no exponent.",
    "format_float_scientific": "One number as text, with an exponent.",
    "frombuffer": "A vector of the bytes in a buffer.\n\nA read-only buffer is copied to the device. "
    "A writable one gives NumPy's array, as a host fallback, so that writes arrive.",
    "fromfile": f"A vector of the bare elements in a file, as `tofile` writes them.\n\n{_PARSED}",
    "fromiter": f"A vector of what an iterable yields.\n\n{_PARSED}",
    "fromstring": f"A vector of the numbers in a text, with `sep` between them.\n\n{_PARSED}",
    "genfromtxt": f"An array from a table in a text file, in which values may be missing.\n\n{_PARSED}",
    "loadtxt": f"An array from a table in a text file, in which every row is complete.\n\n{_PARSED}",
    "savetxt": "Write a vector or a matrix as a table in a text file.",
}
for _name, _text in _HELP.items():
    globals()[_name].__doc__ = _text
    globals()[_name].__module__ = __name__  # or pickle would look for NumPy's function


def array2string(a: Any, *args: Any, threshold: int | None = None, edgeitems: int | None = None, **kwargs: Any) -> str:
    """The elements as text, in NumPy's format.

    Only the elements that are shown come to the host.
    """
    with np.printoptions(threshold=threshold, edgeitems=edgeitems):
        values, is_summary = printing.shown(a) if isinstance(a, Array) else (a, False)
        return np.array2string(values, *args, threshold=0 if is_summary else None, **kwargs)


def array_str(
    a: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """`str(a)`, with these print options.

    Only the elements that are shown come to the host.
    """
    with np.printoptions(linewidth=max_line_width, precision=precision, suppress=suppress_small):
        return str(a)


def array_repr(
    arr: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """`repr(arr)`, with these print options.

    A clarray array prints as `Array(...)`. Only the elements that are shown come to the host.
    """
    with np.printoptions(linewidth=max_line_width, precision=precision, suppress=suppress_small):
        return repr(arr)
