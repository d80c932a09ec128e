"""Records the blocks that a run allocates at the sites of `lifecycle.csv`, and pairs each with its release."""

import math
import platform
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from valhalla_audit.locate.demangled import comparable
from valhalla_audit.model.lifecycle import Allocation
from valhalla_audit.replay.allocators import WatchedAllocator
from valhalla_audit.replay.debugger import BreakpointHit, Debugger
from valhalla_audit.replay.libraries import Libraries, LoadedLibrary, Spot

# The registers that carry a call's first integer arguments, and its result.
_CONVENTIONS = {
    "x86_64": (("rdi", "rsi", "rdx", "rcx", "r8", "r9"), "rax"),
    "aarch64": (("x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"), "x0"),
}
# A stop costs about a millisecond and all of a process shares malloc, so every watch has a budget.
BLOCKS_A_SITE = 100
_IDLE_ALLOCATIONS = 200
_IDLE_RELEASES = 5000
MAX_STOPS = 6000  # for all blocks together


@dataclass
class MemoryBlock:
    """One allocation that was seen. `size` is None where the template does not say which argument holds it."""

    api: str
    caller: Spot
    pointer: int
    size: int | None
    fate: Literal["released", "never released", "not followed"] = "never released"
    release_api: str = ""
    released_by: Spot | None = None

    @property
    def alignment(self) -> int:
        """The largest power of two that divides the pointer."""
        return self.pointer & -self.pointer


@dataclass
class _Pending:
    allocator: WatchedAllocator
    arguments: list[int]
    caller: Spot
    stack_pointer: int


class _Switch:
    """Addresses that are watched together, until too many stops in a row have been of no interest."""

    def __init__(self, debugger: Debugger, patience: int) -> None:
        self.addresses: set[int] = set()
        self._debugger = debugger
        self._patience = patience
        self._left = 0

    def add(self, addresses: set[int]) -> None:
        if self._left:
            self._debugger.watch(addresses - self.addresses)
        self.addresses |= addresses

    def turn_on(self) -> None:
        if not self._left:
            self._debugger.watch(self.addresses)
        self._left = self._patience

    def turn_off(self) -> None:
        if self._left:
            self._debugger.unwatch(self.addresses)
        self._left = 0

    def covers(self, address: int) -> bool:
        return bool(self._left) and address in self.addresses

    def idle(self) -> bool:
        """Counts a stop of no interest, and says whether that was the last."""
        if self._left == 1:
            self.turn_off()
            return True
        self._left -= 1
        return False


class BlockRecorder:
    """Records allocations and releases at breakpoints.

    Allocators are watched only once a function with a site is entered, and releasers only while a block is live.
    """

    def __init__(
        self,
        allocators: Iterable[WatchedAllocator],
        sites: Sequence[Allocation],
        debugger: Debugger,
        libraries: Libraries,
    ) -> None:
        self.blocks: list[MemoryBlock] = []
        self.stops = 0
        self._arguments, self._result = _CONVENTIONS.get(platform.machine(), ((), ""))
        used = {site.api for site in sites} if self._result else set()
        followed = {allocator.api: allocator for allocator in allocators if allocator.api in used}
        self._allocators = {allocator.symbol: allocator for allocator in followed.values()}
        self._releasers = dict(pair for allocator in followed.values() for pair in allocator.releasers)
        self._holders = {comparable(site.function) for site in sites if site.api in followed} - {""}
        self._debugger = debugger
        self._libraries = libraries
        self._allocating = _Switch(debugger, _IDLE_ALLOCATIONS)
        self._releasing = _Switch(debugger, _IDLE_RELEASES)
        self._names: dict[int, str] = {}
        self._entries_left: dict[int, int] = {}
        self._pending: dict[tuple[int, int], _Pending] = {}  # by thread and return address
        self._live: dict[int, MemoryBlock] = {}
        self._recorded: Counter[Spot] = Counter()

    def load(self, library: LoadedLibrary) -> None:
        if not self._holders or self.is_spent:
            return
        found = library.binary.find_all({*self._allocators, *self._releasers, *self._holders})

        def addresses(names: Iterable[str]) -> dict[int, str]:
            return {library.base + symbol.address: name for name in names for symbol in found.get(name, ())}

        allocating, releasing, holders = (
            addresses(self._allocators),
            addresses(self._releasers),
            addresses(self._holders),
        )
        self._names |= allocating | releasing
        self._allocating.add(set(allocating))
        self._releasing.add(set(releasing))
        self._entries_left |= dict.fromkeys(holders, BLOCKS_A_SITE)
        self._debugger.watch(holders.keys())

    def drop(self, library: LoadedLibrary) -> None:
        for switch in (self._allocating, self._releasing):
            switch.addresses = {address for address in switch.addresses if address not in library.span}
        self._entries_left = {at: left for at, left in self._entries_left.items() if at not in library.span}

    @property
    def is_spent(self) -> bool:
        return self.stops >= MAX_STOPS

    def on(self, hit: BreakpointHit) -> None:
        address = hit.address
        self.stops += (
            self._releasing.covers(address) or self._allocating.covers(address) or bool(self._entries_left.get(address))
        )
        self._on(hit)
        if self.is_spent and self._entries_left:
            self._debugger.unwatch([at for at, left in self._entries_left.items() if left])
            self._debugger.unwatch([back for _, back in self._pending])
            self._entries_left, self._pending = {}, {}
            self._allocating.turn_off()
            self._lose_track()

    def _lose_track(self) -> None:
        self._releasing.turn_off()
        for block in self._live.values():
            block.fate = "not followed"
        self._live.clear()

    def _on(self, hit: BreakpointHit) -> None:
        pending = self._pending.get((hit.thread, hit.address))
        if pending and hit.stack_pointer >= pending.stack_pointer:
            del self._pending[hit.thread, hit.address]
            self._debugger.unwatch([hit.address])
            self._allocated(pending)
        if self._releasing.covers(hit.address):
            self._on_release(self._names[hit.address])
        if self._allocating.covers(hit.address):
            self._on_allocation(self._allocators[self._names[hit.address]], hit)
        if self._entries_left.get(hit.address):
            self._allocating.turn_on()
            self._entries_left[hit.address] -= 1
            if not self._entries_left[hit.address]:
                self._debugger.unwatch([hit.address])

    def _on_allocation(self, allocator: WatchedAllocator, hit: BreakpointHit) -> None:
        back = self._debugger.stack(2)[-1]
        caller = self._libraries.caller(back)
        wanted = caller.function in self._holders and self._recorded[caller] < BLOCKS_A_SITE
        if not wanted or (hit.thread, back) in self._pending:
            self._allocating.idle()
            return
        self._recorded[caller] += 1
        self._allocating.turn_on()
        self._pending[hit.thread, back] = _Pending(
            allocator, self._debugger.registers(*self._arguments), caller, hit.stack_pointer
        )
        self._debugger.watch([back])

    def _allocated(self, call: _Pending) -> None:
        allocator, arguments = call.allocator, call.arguments
        if allocator.out is None:
            (pointer,) = self._debugger.registers(self._result)
        else:
            pointer = self._debugger.word(arguments[allocator.out])
        if not pointer:
            return
        if earlier := self._live.get(pointer):
            earlier.fate = "not followed"  # it was given out again, so something unwatched released it
        size = math.prod(arguments[index] for index in allocator.size) if allocator.size else None
        self._live[pointer] = MemoryBlock(allocator.api, call.caller, pointer, size)
        self.blocks.append(self._live[pointer])
        self._releasing.turn_on()

    def _on_release(self, name: str) -> None:
        (pointer,) = self._debugger.registers(self._arguments[self._releasers[name]])
        if block := self._live.pop(pointer, None):
            block.fate, block.release_api = "released", name
            block.released_by = self._libraries.caller(self._debugger.stack(2)[-1])
            if self._live:
                self._releasing.turn_on()
            else:
                self._releasing.turn_off()
        elif self._releasing.idle():
            self._lose_track()
