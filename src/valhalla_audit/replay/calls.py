"""Judges the chain's functions and edges by the stacks of a run."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from valhalla_audit.locate.binary import CodePlace
from valhalla_audit.locate.demangled import LAMBDA, comparable
from valhalla_audit.model.chain import Node
from valhalla_audit.model.text import counted
from valhalla_audit.replay.evidence import ReplayedEdge, ReplayedEvidence
from valhalla_audit.replay.libraries import places_of
from valhalla_audit.replay.stacks import StackRecorder

Status = Literal["observed", "not observed", "not observable"]

# The other kinds of edge run through code that nobody wrote: a wrapper, a table, a smart pointer.
_DIRECT_KINDS = ("call", "virtual")
_RUNTIME_SCOPES = ("std::", "__gnu_cxx::")


class Verdict(NamedTuple):
    status: Status
    detail: str = ""
    shared: bool = False  # seen only by a name that several definitions have


class ObservedCall(NamedTuple):
    """A function of the chain, seen under another with none of the chain between; `through` is innermost last."""

    source: Node
    target: Node
    line: int
    through: tuple[str, ...]


class Stack(NamedTuple):
    entered: Node
    frames: list[CodePlace]
    times: int


class ObservedCalls:
    """Compares the recorded stacks with the chain.

    `functions` and `edges` have a verdict on each native part of the chain; `lacking` is what ran but is not in it.
    """

    def __init__(self, evidence: ReplayedEvidence, recorded: StackRecorder) -> None:
        self._evidence = evidence
        self._recorded = recorded
        self._entered: Counter[Node] = Counter()
        self._definitions = Counter(node.name for node in evidence.functions)
        self._inlined: set[Node] = set()
        self._jumps: set[tuple[Node, Node]] = set()
        self._calls: dict[tuple[Node, Node], list[ObservedCall]] = defaultdict(list)
        self._targets: dict[Node, list[Node]] = defaultdict(list)
        for replayed in evidence.edges:
            self._targets[replayed.source].append(replayed.target)
        self.stacks = list(self._read_stacks())
        self.functions = {node: self._judge_function(node) for node in evidence.functions}
        native = (
            replayed
            for replayed in evidence.edges
            if replayed.source in self.functions and replayed.target in self.functions
        )
        self.edges = {replayed: self._judge_edge(replayed) for replayed in native}
        self.lacking = self._find_lacking()

    def _read_stacks(self) -> Iterator[Stack]:
        places = places_of(spot for arrival in self._recorded.arrivals for spot in arrival.callers)
        functions_at = {place: self._evidence.functions_at(place) for found in places.values() for place in found}
        for arrival, times in self._recorded.arrivals.items():
            frames = [place for spot in arrival.callers for place in places[spot]]
            yield Stack(arrival.functions[0], frames, times)
            self._entered.update(dict.fromkeys(arrival.functions, times))
            self._jumps.update((source, target) for source in arrival.after for target in arrival.functions)
            targets = list(arrival.functions)
            through: tuple[str, ...] = ()
            for frame in frames:
                if sources := functions_at[frame]:
                    self._inlined.update(sources if frame.line else ())
                    for source in sources:
                        for target in targets:
                            self._calls[source, target].append(ObservedCall(source, target, frame.line, through))
                    targets, through = sources, ()
                else:
                    through = (frame.name, *through)

    def _judge_function(self, node: Node) -> Verdict:
        symbols = self._recorded.symbols.get(node, [])
        if times := self._entered[node]:
            detail = counted(times, "call") + (" or more" if node in self._recorded.let_go else "")
            if any(symbol.debug_line for symbol in symbols):
                return Verdict("observed", detail)
            namesakes = max(len({symbol.signature for symbol in symbols}), self._definitions[node.name])
            which = f"; one of {namesakes} with that name ran" if namesakes > 1 else ""
            return Verdict("observed", f"{detail}, by name in {symbols[0].library}{which}", namesakes > 1)
        if node in self._inlined:
            return Verdict("observed", "inlined")
        if symbols:
            return Verdict("not observed")
        only = f"; compiled only if {node.condition}" if node.condition else ""
        if node in self._recorded.namesakes:
            return Verdict("not observable", f"the build has this name only at other lines{only}")
        causes = "stripped, inlined" if self._recorded.stripped else "inlined"
        return Verdict("not observable", f"no symbol: {causes} or not in this build{only}")

    def _judge_edge(self, replayed: ReplayedEdge) -> Verdict:
        calls = self._calls.get((replayed.source, replayed.target), [])
        between = [[name for name in call.through if not _is_part_of_call(name, call)] for call in calls]
        if calls and (replayed.edge.kind not in _DIRECT_KINDS or not all(between)):
            shared = self.functions[replayed.source].shared or self.functions[replayed.target].shared
            return Verdict("observed", "by a name that several definitions have" if shared else "", shared)
        if any(not any(names) for names in between):
            return Verdict("not observable", "reached, but through frames that have no name")
        if (replayed.source, replayed.target) in self._jumps:
            return Verdict("not observable", "both ran in one frame, as after a tail call")
        statuses = self.functions[replayed.source].status, self.functions[replayed.target].status
        if statuses[0] == "not observed":
            return Verdict("not observed")
        if "not observable" in statuses or not self._recorded.symbols.get(replayed.target):
            return Verdict("not observable", "one end has no symbol")
        if replayed.target in self._recorded.let_go:
            return Verdict("not observable", "the callee ran so often that it was let go")
        return Verdict("not observed")

    def _find_lacking(self) -> list[ObservedCall]:
        """The observed calls that the chain lacks, direct ones first.

        With no line to tell overloads apart, one that has the edge answers for all.
        """
        alike = defaultdict(list)
        for calls in self._calls.values():
            call = min(calls, key=lambda call: len(call.through))
            alike[call.source.name, call.target.name, call.line].append(call)
        lacking = (calls[0] for calls in alike.values() if not any(map(self._explains, calls)))
        return sorted(lacking, key=lambda call: len(call.through))

    def _explains(self, call: ObservedCall) -> bool:
        """Whether the chain has this call: as an edge, or by way of nodes that leave no frame."""
        if comparable(call.source.name) == comparable(call.target.name) and not call.line:
            return True  # overloads that cannot be told apart
        seen, pending = {call.source}, [call.source]
        while pending:
            for node in self._targets[pending.pop()]:
                if node == call.target:
                    return True
                unseen = not self._recorded.symbols.get(node) or (node, call.target) in self._jumps
                if unseen and node not in seen:
                    seen.add(node)
                    pending.append(node)
        return False


def _is_part_of_call(name: str, call: ObservedCall) -> bool:
    """Whether a frame between two functions is the caller's own lambda, or the standard library running it."""
    return name.startswith(_RUNTIME_SCOPES) or name == f"{comparable(call.source.name)}::{LAMBDA}"
