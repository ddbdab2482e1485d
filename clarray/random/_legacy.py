"""NumPy's older interface. The module's own functions are the methods of one `RandomState`."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarray._core.array import Array
from clarray._core.interop.device import creates
from clarray._core.interop.host import to_host
from clarray._core.values.operands import ArrayLike
from clarray.random._generator import Seeded
from clarray.random._parameters import Size, parameter


class RandomState(Seeded):
    """`numpy.random.RandomState` on the device, with the same stream as a `Generator` of the same seed."""

    __module__ = "clarray.random"

    def seed(self, seed: Any = None) -> None:
        """Start again from this seed."""
        self._reseed(seed)

    def get_state(self) -> dict[str, Any]:
        """What `set_state` takes."""
        return self.__getstate__()

    def set_state(self, state: dict[str, Any]) -> None:
        """Go back to a result of `get_state`."""
        self.__setstate__(state)

    @creates
    def rand(self, *shape: int) -> Array:
        """Values spread evenly from 0 and below 1, in an array with these lengths."""
        return self.random(shape)

    @creates
    def randn(self, *shape: int) -> Array:
        """Gaussian values with mean 0 and standard deviation 1, in an array with these lengths."""
        return self.standard_normal(shape)

    @creates
    def random_sample(self, size: Size = None) -> Array:
        """Values spread evenly from 0 and below 1."""
        return self.random(size)

    @creates
    def randint(self, low: ArrayLike, high: ArrayLike = None, size: Size = None, dtype: DTypeLike = int) -> Array:
        """Equally likely integers from `low` and below `high`, or from 0 and below `low`."""
        return self.integers(low, high, size, dtype)

    @creates
    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Array:
        """Values spread evenly between `low` and `high`, which may come in either order."""
        return self._uniform(size, parameter("low", low), parameter("high", high), in_order=False)


SHARED = RandomState()


def seed(seed: Any = None) -> None:
    """Seed this module's functions, and NumPy's global generator, from which SciPy and other libraries draw."""
    SHARED.seed(seed)
    try:
        np.random.seed(to_host(seed))
    except (TypeError, ValueError):  # NumPy takes fewer kinds of seed
        np.random.seed(SHARED._seeds.generate_state(8)[4:])


def get_state() -> dict[str, Any]:
    """The state of both generators that `seed` sets."""
    return {**SHARED.get_state(), "numpy": np.random.get_state(legacy=False)}


def set_state(state: dict[str, Any]) -> None:
    """Go back to a result of `get_state`. That of a `RandomState` leaves NumPy's generator as it is."""
    SHARED.set_state(state)
    if "numpy" in state:
        np.random.set_state(state["numpy"])
