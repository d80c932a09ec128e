"""Records the stacks on which a run enters the chain's functions."""

from collections import Counter, defaultdict
from typing import NamedTuple

from valhalla_audit.locate.binary import BinarySymbol
from valhalla_audit.model.chain import Node
from valhalla_audit.replay.debugger import BreakpointHit, Debugger
from valhalla_audit.replay.evidence import ReplayedEvidence, is_compiled_from
from valhalla_audit.replay.libraries import Libraries, LoadedLibrary, Spot

DEPTH = 64
# A stop costs about a millisecond, so a function in a hot loop is let go once its callers stop changing.
REPEATS = 100
# Under an interpreter, or in recursion, the callers may never stop changing.
MAX_STOPS = 200  # in one function, over all its instantiations
MAX_ALL_STOPS = 10_000  # after these, a function is let go as soon as it is seen


class Arrival(NamedTuple):
    """One stack on which a function was entered; `functions` are the nodes that share its address.

    `after` was entered just before from the same call, so it may have jumped here as a tail call.
    """

    functions: tuple[Node, ...]
    callers: tuple[Spot, ...]
    after: tuple[Node, ...]


class StackRecorder:
    """Sets a breakpoint on each of the chain's functions as its library loads, and counts the arrivals there."""

    def __init__(self, evidence: ReplayedEvidence, debugger: Debugger, libraries: Libraries) -> None:
        self.arrivals: Counter[Arrival] = Counter()
        self.symbols: dict[Node, list[BinarySymbol]] = defaultdict(list)
        self.namesakes: set[Node] = set()  # whose name a binary has, at other lines
        self.let_go: set[Node] = set()
        self.stripped = False  # whether any binary that holds some of the chain is stripped
        self._evidence = evidence
        self._debugger = debugger
        self._libraries = libraries
        self._watched: dict[int, tuple[Node, ...]] = {}
        self._repeats: Counter[int] = Counter()
        self._stops: Counter[tuple[Node, ...]] = Counter()
        self._entered: dict[tuple[int, int], tuple[list[int], tuple[Node, ...]]] = {}

    def load(self, library: LoadedLibrary) -> None:
        found = defaultdict(list)
        for node, symbols in self._evidence.symbols_in(library.binary).items():
            self.stripped |= library.binary.stripped
            for symbol in symbols:
                if is_compiled_from(symbol, node):
                    self.symbols[node].append(symbol)
                    found[library.base + symbol.address].append(node)
                elif symbol.debug_line:
                    self.namesakes.add(node)
        self._watched |= {address: tuple(dict.fromkeys(nodes)) for address, nodes in found.items()}
        self._debugger.watch(found.keys())

    def drop(self, library: LoadedLibrary) -> None:
        self._watched = {address: nodes for address, nodes in self._watched.items() if address not in library.span}

    def on(self, hit: BreakpointHit) -> None:
        functions = self._watched.get(hit.address)
        if not functions:
            return
        returns = self._debugger.stack(DEPTH)[1:]
        slot = hit.thread, hit.stack_pointer
        earlier_returns, earlier = self._entered.get(slot, ([], ()))
        self._entered[slot] = returns, functions
        after = earlier if earlier_returns == returns and earlier != functions else ()
        arrival = Arrival(functions, tuple(map(self._libraries.caller, returns)), after)
        self._repeats[hit.address] = self._repeats[hit.address] + 1 if arrival in self.arrivals else 0
        self.arrivals[arrival] += 1
        self._stops[functions] += 1
        if self._stops[functions] >= MAX_STOPS or self.stops >= MAX_ALL_STOPS:
            self._release([address for address, nodes in self._watched.items() if nodes == functions])
        elif self._repeats[hit.address] >= REPEATS:
            self._release([hit.address])

    @property
    def stops(self) -> int:
        return self._stops.total()

    @property
    def functions_seen(self) -> int:
        return len(self._stops)

    def _release(self, addresses: list[int]) -> None:
        for address in addresses:
            self.let_go.update(self._watched.pop(address))
        self._debugger.unwatch(addresses)
