"""`Array.flags`."""

from clarray._core.values.handle import Handle
from clarray._core.values.orders import reversed_axes

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable", "A": "aligned"}
_LETTERS["X"] = "writebackifcopy"


class Flags:
    """NumPy's flags, of the layout that the array has for indexing and reshaping."""

    __slots__ = ("_array",)
    aligned = True
    writebackifcopy = False

    def __init__(self, array: Handle) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return self._array._where().is_contiguous

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return reversed_axes(self._array._where()).is_contiguous

    fortran = f_contiguous

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def owndata(self) -> bool:
        return self._array._owner is None

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array = self._array
        is_broadcast = any(n > 1 and not stride for n, stride in zip(array.shape, array._where().strides, strict=True))
        if value and not self.owndata and (not array._root._writeable or (is_broadcast and array.size)):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        array._writeable = bool(value)

    def __getitem__(self, key: str) -> bool:
        name = _LETTERS.get(key, key.lower())
        if not key.isupper() or not hasattr(self, name):
            raise KeyError("Unknown flag")
        return bool(getattr(self, name))

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError("Unknown flag")
        self.writeable = value

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in _LETTERS.values())
