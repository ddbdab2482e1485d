"""Generators: seeding, spawning and saving them."""

import copy
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from clarray._core.interop.host import to_host
from clarray.random._draws import Stream
from clarray.random._sampling import Sampling

_FORMAT = 1  # of saved states


def _seeds_from(seed: Any) -> SeedSequence:
    if isinstance(seed, SeedSequence):
        return seed
    if isinstance(seed, Seeded):
        seed = seed._stream.host_generator()
    if isinstance(seed, np.random.Generator | np.random.BitGenerator | np.random.RandomState):
        source = np.random.Generator(seed) if isinstance(seed, np.random.BitGenerator) else seed
        return SeedSequence(int.from_bytes(source.bytes(16), "little"))
    seed = to_host(seed)
    return SeedSequence(seed.tolist() if isinstance(seed, np.ndarray) else seed)


class Seeded(Sampling):
    """The distributions, with a stream of their own."""

    def __init__(self, seed: Any = None) -> None:
        self._reseed(seed)

    def _reseed(self, seed: Any) -> None:
        self._seeds = _seeds_from(seed)
        self._stream = Stream.seeded(self._seeds)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(Philox4x32) at 0x{id(self):X}"

    def __getstate__(self) -> dict[str, Any]:
        stream = self._stream
        return {
            "format": _FORMAT,
            "key": stream.key,
            "position": stream.position,
            "seeds": copy.copy(self._seeds.state),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if not isinstance(state, dict) or "format" not in state:
            raise ValueError("this is not the state of a clarray generator")
        if state["format"] != _FORMAT:
            raise ValueError(f"this generator was saved in format {state['format']}: upgrade clarray to read it")
        self._seeds = SeedSequence(**state["seeds"])
        self._stream = Stream(state["key"], state["position"])


class Generator(Seeded):
    """`numpy.random.Generator` on the device, with a stream of its own: the values are not NumPy's."""

    __module__ = "clarray.random"

    def spawn(self, n_children: int) -> list["Generator"]:
        """New generators that are independent of this one and of each other."""
        return [type(self)(seeds) for seeds in self._seeds.spawn(n_children)]


def default_rng(seed: Any = None) -> Generator:
    """A generator from an integer, a sequence of them, a `SeedSequence`, a NumPy generator, or fresh entropy."""
    return seed if isinstance(seed, Generator) else Generator(seed)
