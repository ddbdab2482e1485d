"""NumPy's older interface. The module's own functions are the methods of one `RandomState`."""

from typing import Any

from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.device import creates
from clarray._core.operands import ArrayLike
from clarray.random._generator import Seeded
from clarray.random._parameters import Size, parameter


class RandomState(Seeded):
    """`numpy.random.RandomState` on the device, with the same stream as a `Generator` of the same seed."""

    __module__ = "clarray.random"

    def seed(self, seed: Any = None) -> None:
        self._reseed(seed)

    def get_state(self) -> dict[str, Any]:
        """What `set_state` takes."""
        return self.__getstate__()

    def set_state(self, state: dict[str, Any]) -> None:
        self.__setstate__(state)

    @creates
    def rand(self, *shape: int) -> Array:
        return self.random(shape)

    @creates
    def randn(self, *shape: int) -> Array:
        return self.standard_normal(shape)

    @creates
    def random_sample(self, size: Size = None) -> Array:
        return self.random(size)

    @creates
    def randint(self, low: ArrayLike, high: ArrayLike = None, size: Size = None, dtype: DTypeLike = int) -> Array:
        return self.integers(low, high, size, dtype)

    @creates
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Array:
        """Unlike a `Generator`, this takes its bounds in either order."""
        return self._uniform(size, parameter("low", low), parameter("high", high), in_order=False)
