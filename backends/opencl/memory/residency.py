"""Keeping the device within its budget, by moving tiles out and in."""

import dataclasses
import itertools
from collections import OrderedDict, deque
from contextlib import suppress

from clarray.backends import profiling
from clarray.backends.host import retention
from clarray.backends.opencl.driver.queues import Queues
from clarray.backends.opencl.driver.traits import Traits
from clarray.backends.opencl.memory.host_tier import HostTier
from clarray.backends.opencl.memory.limits import Limits, limits_for
from clarray.backends.opencl.memory.pool import Block, Pool, size_class
from clarray.backends.opencl.memory.tile import Key, Tile
from clarray.backends.opencl.memory.transfers import LARGE_BYTES, Transfers
from clarray.backends.support import interrupts, options
from clarray.backends.support.file_arrays import Source
from clarray.ops.ir import references
from clarray.ops.ir.dtypes import DType, HostArray, Shape
from clarray.ops.ir.sizes import format_bytes

_CANDIDATES = 64  # how many of the least recently used tiles compete for eviction
_IDLE_FLOOR = 256 << 20


def _is_pinned(tile: Tile) -> bool:
    """Whether some step holds a view of the tile's buffer."""
    return not references.is_only_at(tile, "block")


class Residency:
    """The budget is our own, because drivers refuse late or never. It covers idle buffers too."""

    def __init__(self, queues: Queues, traits: Traits) -> None:
        self.pool = Pool(queues, wraps_host_memory=traits.is_cpu)
        self.host = HostTier()
        self.transfers = Transfers(queues)
        self._traits = traits
        self.options = options.current()
        self._configured = self.limits = limits_for(traits, self.options)
        self.host.limit = self.limits.host
        self._resident: OrderedDict[Key, None] = OrderedDict()  # least recently used first
        self._deaths: deque[Key] = deque()
        self._loading: set[Key] = set()  # tiles whose upload the queue has not been told to wait for
        self._saving: list[Key] = []
        self._high_water = 0
        self.is_refused = False  # by the driver, and not yet answered by `shrink`

    @property
    def is_behind_options(self) -> bool:
        return options.current() is not self.options

    @property
    def budget(self) -> int:
        """The device's limit for the next operation."""
        return (limits_for(self._traits, options.current()) if self.is_behind_options else self.limits).device

    def follow_options(self) -> None:
        """Take up limits that have changed since the last operation."""
        current = options.current()
        if current is not self.options:
            configured = limits_for(self._traits, current)
            if dataclasses.astuple(configured) != dataclasses.astuple(self._configured):
                self._enforce(configured)
                self._configured = configured
            self.options = current

    def shrink(self) -> None:
        """The driver refused memory within the budget, so another program must hold some."""
        self.is_refused = False
        self.collect()
        budget = self.limits.device
        budget = max(min(self.pool.in_use, budget) * 7 // 8, budget // 2)
        self._enforce(dataclasses.replace(self.limits, device=budget, buffer=min(self.limits.buffer, budget)))

    def _enforce(self, limits: Limits) -> None:
        self.limits, self.host.limit = limits, limits.host
        retention.growth.bytes = 0  # what pending values may hold follows the budget
        self.collect()
        self.host.make_room(0)
        while self.pool.in_use > limits.device and self._evict_one():
            pass
        self.pool.trim(0)

    def collect(self) -> None:
        while self._deaths:
            key = self._deaths.popleft()
            self._resident.pop(key, None)
            if key in self._loading:  # or the upload could overwrite what its buffer holds next
                self.transfers.finish_uploads()
                self._loading.discard(key)
            if self.host.in_use:
                self.host.forget(key, recycle=True)
        self.pool.collect()

    def allocate(self, size: int, for_upload: bool = False, memory: HostArray | None = None) -> Block:
        """A buffer of at least `size` bytes, for which other tiles leave if they must."""
        pool, limits = self.pool, self.limits
        if size > limits.buffer:
            raise MemoryError(
                f"one step needs a buffer of {format_bytes(size)}, but the limit is "
                f"{format_bytes(limits.buffer)}: raise max_buffer or memory_limit"
            )
        size = size_class(size, limits.buffer) if memory is None else memory.size
        self.collect()
        retention.growth.bytes += size
        retention.growth.is_crowded = len(self._resident) > retention.FEW_VALUES or self.host.in_use > 0
        while pool.in_use + size > limits.device:
            if not self._evict_one(size):
                raise MemoryError(
                    f"one step needs at least {format_bytes(pool.in_use + size)} of device memory, but the "
                    f"budget is {format_bytes(limits.device)}: raise memory_limit"
                )
        block = pool.reuse(size, oldest=for_upload) if memory is None else None
        if block is None:
            self._high_water = max(self._high_water, pool.in_use + size)
            pool.trim(min(limits.device - pool.in_use - size, max(self._high_water, _IDLE_FLOOR)))
            block = pool.create(size, memory)
        if profiling.active():
            profiling.note_memory(pool.in_use, size)
        return block

    def has_room(self, size: int) -> bool:
        self.collect()
        return self.pool.in_use + size <= self.limits.working_set

    def new_tile(self, nbytes: int, dtype: DType) -> Tile:
        return Tile(nbytes, dtype, self._deaths)

    def tile_in(self, block: Block, nbytes: int, dtype: DType) -> Tile:
        tile = Tile(nbytes, dtype, self._deaths, block)
        self._resident[tile.key] = None
        return tile

    def place(self, tile: Tile, block: Block) -> None:
        self._resident[tile.key] = None
        tile.block = block

    def fill(self, tile: Tile, array: Source) -> None:
        """Copy values in: to the device while it has room, and else to the host."""
        interrupts.held.poll()
        if self.has_room(tile.nbytes):
            block = self.allocate(tile.nbytes, for_upload=True)
            self.transfers.upload(block, array, tile.dtype)
            self.place(tile, block)
        else:
            retention.growth.bytes += tile.nbytes
            retention.growth.is_crowded = True
            raw = self.host.spare_bytes(tile.nbytes)
            self.transfers.copy_on_host(raw, array, tile.dtype)
            self.host.keep(tile, raw)

    def resident(self, tiles: list[Tile]) -> list[Block]:
        """The tiles' buffers if all are ready to be read, and else none."""
        blocks = []
        for tile in tiles:
            if tile.block is None or tile.loading is not None:
                return []
            self._resident.move_to_end(tile.key)
            blocks.append(tile.block)
        return blocks

    def for_reading(self, tile: Tile, shape: Shape) -> Block:
        """The tile's buffer, loaded if need be."""
        if tile.loading is not None:
            self._finish_loading(tile)
        if (block := tile.block) is not None:
            self._resident.move_to_end(tile.key)
            return block
        if self.pool.wraps_host_memory and tile.host is not None and tile.host.size <= self.limits.buffer:
            return self._adopt_host_copy(tile, tile.host)
        block = self.allocate(tile.nbytes, for_upload=tile.is_backed)
        if tile.is_backed:
            self.transfers.upload(block, tile.off_device(shape), tile.dtype)
        self.place(tile, block)
        return block

    def prefetch(self, tile: Tile, shape: Shape) -> None:
        """Start loading a tile that will soon be read, if the budget has room for it."""
        if tile.block is not None or tile.nbytes < LARGE_BYTES or self.pool.wraps_host_memory:
            return
        with suppress(MemoryError):
            block = self.allocate(tile.nbytes, for_upload=True)
            tile.loading = self.transfers.start_upload(block, tile.off_device(shape), tile.dtype)
            self._loading.add(tile.key)
            self.place(tile, block)

    def _finish_loading(self, tile: Tile) -> None:
        assert tile.loading is not None
        interrupts.wait_for(tile.loading)
        if (failure := tile.loading.exception()) is not None:
            self._forget_failed_loads()
            raise failure
        if tile.block is not None:
            self.transfers.await_upload(tile.block)
        self._loading.discard(tile.key)
        tile.loading = None

    def _forget_failed_loads(self) -> None:
        """A source that fails one tile fails the next ones too, and that is no error of whatever evicts those."""
        self.transfers.finish_uploads()
        for key in list(self._loading):
            tile = key()
            if tile is not None and tile.loading is not None and tile.loading.exception() is not None:
                tile.block = tile.loading = None
                self._loading.discard(key)

    def _adopt_host_copy(self, tile: Tile, raw: HostArray) -> Block:
        """A CPU device computes on host memory, so the one copy only changes its tier."""
        block = self.allocate(raw.size, memory=raw)
        profiling.count("bytes_to_device", tile.nbytes)
        self.place(tile, block)
        self.host.drop(tile)
        tile.is_dirty = False
        return block

    def for_writing(self, tile: Tile, shape: Shape) -> Block:
        """The tile's buffer, which from now on is its only copy."""
        block = self.for_reading(tile, shape)
        tile.saving = None
        if tile.host is not None:
            self.host.drop(tile)
        tile.extent = tile.borrowed = None
        tile.is_dirty = True
        return block

    def write_behind(self, tile: Tile) -> None:
        """Start saving a finished tile that will have to leave, so that nothing waits for it then."""
        worthwhile = tile.nbytes >= LARGE_BYTES and not self.pool.wraps_host_memory
        if not worthwhile or tile.block is None or tile.is_backed or tile.saving is not None:
            return
        self._saving = [each for each in self._saving if (other := each()) and other.saving]
        on_their_way = sum(other.nbytes for each in self._saving if (other := each()))
        if self.host.in_use + on_their_way + tile.nbytes <= self.host.limit:
            raw = self.host.spare_bytes(tile.nbytes)
            tile.saving = (self.transfers.start_download(tile.block, raw), raw)
            self._saving.append(tile.key)

    def _finish_saving(self, tile: Tile) -> None:
        if tile.saving is not None:
            future, raw = tile.saving
            interrupts.wait_for(future)
            failure = future.exception()
            tile.saving = None
            if failure is not None:
                raise failure
            self.host.keep(tile, raw)

    def _evict_one(self, wanted: int = 0) -> bool:
        """Evict the tile that the plan needs last. Among equals, the one that was used longest ago."""
        tiles = (key() for key in self._resident)
        usable = (tile for tile in tiles if tile and tile.block and not _is_pinned(tile))
        candidates = list(itertools.islice(usable, _CANDIDATES))
        # Writing a small tile back waits for all kernels, and makes next to no room.
        candidates = [tile for tile in candidates if tile.nbytes * _CANDIDATES >= wanted] or candidates
        before = self.pool.in_use
        if candidates:
            # Kernels may still be running on the newest tiles, and reusing those would wait for them.
            self._evict(max(candidates[: len(candidates) * 3 // 4 + 1], key=lambda tile: tile.next_use))
        elif self.transfers.finish_uploads():
            return self._evict_one(wanted)
        self.collect()
        return bool(candidates) or self.pool.in_use < before

    def _evict(self, tile: Tile) -> None:
        """Drop the device's copy, after writing it back if it is the only one."""
        self._finish_saving(tile)
        if tile.loading is not None:
            self._finish_loading(tile)
        block = tile.block
        assert block is not None
        if (memory := block.allocation.memory) is not None and not tile.is_backed:
            self.transfers.settle(block)
            self.host.keep(tile, memory)
            profiling.count("bytes_to_host", tile.nbytes if tile.is_dirty else 0)
        elif not tile.is_backed:
            raw = self.host.spare_bytes(tile.nbytes)
            self.transfers.download(block, raw)
            self.host.keep(tile, raw)
        tile.block = None
        if memory is not None and tile.host is memory:
            self.pool.destroy(block)  # the memory is the tile's now, and must not be reused
        del self._resident[tile.key]
