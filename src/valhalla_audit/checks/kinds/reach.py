"""Reach rules: what may, or must, be called under some roots."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from msgspec import Struct

from valhalla_audit.chains.walk import Walk
from valhalla_audit.checks.conditions import demands, meaning
from valhalla_audit.checks.effects import ForbiddenNode, effects_in
from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.path_class import PathClass
from valhalla_audit.checks.possible_values import is_never
from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.frames import CppFrame
from valhalla_audit.link.cpp.words import any_of, spells
from valhalla_audit.link.frames import Frame, FrameEdge, FrameStop
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.findings import Certainty
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.model.text import counted
from valhalla_audit.templates.rules import ReachRule

MAX_FRAMES = 5_000
MAX_GAPS_SHOWN = 50


class Rank(Struct, frozen=True, order=True):
    """How good a witness is; the least is the best. A way is `idle` under a test that no value in the tree passes."""

    idle: bool = False
    runs: PathClass = PathClass.STEADY_STATE
    possible: bool = False
    length: int = 0

    @property
    def cost(self) -> int:
        """A number that orders ranks as they order themselves."""
        return ((self.idle * len(PathClass) + self.runs) * 2 + self.possible) * (MAX_FRAMES + 1) + self.length


class Way(Struct, frozen=True, eq=False):
    """How a frame is reached from a root: by `step`, which `node` of the frame `before` makes."""

    frame: Frame
    rank: Rank
    step: Step
    condition: str
    before: "Way | None" = None
    node: ir.Node | None = None


class Sighting(Struct, frozen=True):
    """Something that the rule names, in the frame at the end of a way."""

    rank: Rank
    way: Way
    name: str
    line: int
    verb: str = "calls"
    certain: bool = True
    node: ir.Node | None = None


def check(rule: ReachRule, inspection: Inspection) -> Outcome:
    roots = {name: inspection.linker.frames(name) for name in rule.roots}
    doubts = [Site(path="", line=0, message=f"no symbol named '{n}'", subject=n) for n in roots if not roots[n]]
    frames = [frame for found in roots.values() for frame in found]
    if rule.handed_to:
        frames = [handed for frame in frames for handed in _handed(frame, Patterns(rule.handed_to), inspection)]
    if not frames:
        return Outcome(doubts=doubts)
    search = RuleSearch(rule, frames, inspection)
    search.run()
    outcome = search.required() if rule.require else search.forbidden()
    outcome.doubts += doubts
    return outcome


def _handed(frame: Frame, takers: Patterns, inspection: Inspection) -> Iterator[Frame]:
    """The lambdas and functions that a function hands to one of the takers, such as a thread or a pool."""
    if not isinstance(frame, CppFrame) or not frame.function:
        return
    cpp, reading = inspection.cpp, frame.reading
    is_likely = spells(cpp, frame.function, any_of(*inspection.words(takers)))
    given = [
        each
        for use in (inspection.uses(reading) if is_likely else ())
        if use.is_one_of(takers)
        for each in use.arguments
    ]
    for node in (node for argument in given for node in ir.walk(argument, lambdas=False)):
        meant = meaning(reading, node, hopeful=True) if isinstance(node, ir.Name) else None
        if isinstance(written := meant[1] if meant else node, ir.Lambda):
            yield cpp.lambda_frame(reading, written)
        elif isinstance(node, ir.Name):
            yield from (edge.target for at, edge in frame.expanded().sites if at is node)


class RuleSearch:
    """Searches under a rule's roots, best ways first, so that each site has the witness that runs most often."""

    def __init__(self, rule: ReachRule, roots: list[Frame], inspection: Inspection) -> None:
        self._rule = rule
        self._roots = roots
        self._inspection = inspection
        self._named = Patterns(rule.forbid or rule.require)
        self._stops = Patterns(rule.stops)
        self._excuses = Patterns(rule.unless)
        self._is_never = cache(partial(is_never, inspection))
        self._ways = {
            root: Way(root, Rank(), Step(root.symbol.path, root.symbol.line, root.symbol.name), root.symbol.condition)
            for root in roots
        }
        self._seen: set[Frame] = set()
        self._reached: dict[tuple[str, int, str], Sighting] = {}
        self._gaps: set[Step] = set()
        self._outside: set[str] = set()

    def run(self) -> None:
        for _ in Walk[Any](self._roots, self._steps, self._admits):
            if self._rule.require and not self._missing():
                return
        if unvisited := self._ways.keys() - self._seen:
            step = min((self._ways[frame] for frame in unvisited), key=lambda way: (way.rank, way.step)).step
            self._gaps.add(Step(step.path, step.line, f"the search ends after {MAX_FRAMES:,} functions"))

    def _admits(self, _: Frame) -> bool:
        return len(self._seen) < MAX_FRAMES

    def _steps(self, frame: Frame, _: float) -> Iterator[tuple[Frame, float]]:
        way = self._ways[frame]
        self._seen.add(frame)
        self._look(way)
        for onward in self._onward(way):
            known = self._ways.get(onward.frame)
            if known is None or (onward.rank < known.rank and onward.frame not in self._seen):
                self._ways[onward.frame] = onward
                yield onward.frame, onward.rank.cost

    def forbidden(self) -> Outcome:
        outcome = Outcome(doubts=self._gap_sites())
        outcome.violations += (self._site(each) for each in self._reached.values() if not each.rank.idle)
        if idle := [self._site(each).steps for each in self._reached.values() if each.rank.idle]:
            message = f"{counted(len(idle), 'site')} only behind a test that no value assigned in the source passes"
            steps = (*idle[0], *(way[-1] for way in idle[1:MAX_GAPS_SHOWN]))
            outcome.doubts.append(self._at_root(message, "idle", steps))
        if not self._reached and not self._rule.effects and not self._inspection.is_named(self._named):
            outcome.doubts.append(self._at_root(f"no file names {self._named}, so it may be misspelt", "unnamed"))
        searched = counted(len({frame.symbol for frame in self._seen}), "function")
        outside = f"; {counted(len(self._outside), 'callee')} outside the source not judged" * bool(self._outside)
        outcome.kept.append(self._at_root(f"nothing forbidden in the {searched} reached{outside}"))
        return outcome

    def required(self) -> Outcome:
        if not (missing := self._missing()):
            firsts = (self._first(text) for text in self._rule.require)
            return Outcome(kept=[self._site(reached) for reached in firsts if reached])
        if self._gaps:
            return Outcome(doubts=self._gap_sites())
        return Outcome([self._at_root(f"{self._title} does not reach {text}", text) for text in missing])

    def _missing(self) -> list[str]:
        return [text for text in self._rule.require if not self._first(text)]

    def _first(self, text: str) -> Sighting | None:
        wanted = Patterns([text])
        return next((reached for reached in self._reached.values() if wanted.matches(reached.name)), None)

    def _look(self, way: Way) -> None:
        frame = way.frame
        hits = list(self._hits(frame)) if isinstance(frame, CppFrame) else []
        for hit in hits:
            if rank := self._through(way, hit.node):
                self._record(Sighting(rank, way, hit.name, hit.node.line, hit.verb, hit.certain, hit.node))
        for stop in frame.expand().stops:
            self._stopped(way, stop)

    def _hits(self, frame: CppFrame) -> Iterator[ForbiddenNode]:
        uses = self._inspection.uses(frame.reading)
        hits = [ForbiddenNode(use.node, use.name) for use in uses if self._named and use.is_one_of(self._named)]
        named = {hit.node for hit in hits}
        hits += [hit for hit in effects_in(frame.reading, uses, self._rule.effects) if hit.node not in named]
        inside = set(ir.walk(frame.root)) if frame.root else None
        return (hit for hit in hits if inside is None or hit.node in inside)

    def _stopped(self, way: Way, stop: FrameStop) -> None:
        frame, rank = way.frame, way.rank
        if not isinstance(frame, CppFrame) and self._named.matches(stop.name):
            self._record(Sighting(rank, way, stop.name, stop.line))
        elif self._stops.matches(stop.name) or self._named.matches(stop.name):
            return
        elif stop.reason == "external" and not any(map(self._is_defined_at, stop.candidates)):
            self._outside.add(stop.name)
        elif not isinstance(frame, CppFrame) or self._line_counts(way, frame, stop.line):
            self._gaps.add(Step(stop.path, stop.line, f"{stop.name}: {stop.detail or stop.reason}"))

    def _is_defined_at(self, step: Step) -> bool:
        file = self._inspection.index.snapshot.files.get(step.path)
        return bool(file and file.language == "cpp" and self._inspection.cpp.function_at(step.path, step.line))

    def _line_counts(self, way: Way, frame: CppFrame, line: int) -> bool:
        """A stop has a line but no node, so it counts if any call on its line does."""
        calls = [node for node in frame.reading.nodes if node.line == line and isinstance(node, ir.Call | ir.Unparsed)]
        return not calls or any(self._through(way, node) for node in calls)

    def _onward(self, way: Way) -> Iterator[Way]:
        frame = way.frame
        nodes = {id(edge): node for node, edge in frame.expanded().sites} if isinstance(frame, CppFrame) else {}
        for edge in frame.expand().edges:
            node, symbol = nodes.get(id(edge)), edge.target.symbol
            condition = conjoin(*dict.fromkeys((way.condition, edge.condition, symbol.condition)))
            if self._stops.matches(symbol.name) or not self._inspection.cpp.catalogue.configuration.allows(condition):
                continue
            is_named = self._named.matches(symbol.name)
            if (is_named or edge.target not in self._seen) and (rank := self._through(way, node, edge)):
                if is_named:
                    self._record(Sighting(rank, way, symbol.name, edge.line, node=node))
                # What a forbidden call does inside is its own business, unless it has a forbidden effect as well.
                if not is_named or self._rule.effects or self._rule.require:
                    yield Way(
                        edge.target, rank, Step(edge.path, edge.line, f"calls {symbol.name}"), condition, way, node
                    )

    def _through(self, way: Way, node: ir.Node | None, edge: FrameEdge | None = None) -> Rank | None:
        """The rank of a way that goes on through a node of its frame; None when the rule passes over that node."""
        rank, frame = way.rank, way.frame
        idle, runs, possible = rank.idle, rank.runs, rank.possible or bool(edge and edge.confidence == "possible")
        if node is not None and isinstance(frame, CppFrame):
            guards = self._inspection.guards(frame.reading)
            tests = guards.of(node)
            if any(demands(frame.reading, guard, self._excuses) for guard in tests):
                return None
            possible = possible or any(demands(frame.reading, each, self._excuses, hopeful=True) for each in tests)
            if not self._rule.every_path and not self._rule.require:
                runs = max(runs, self._inspection.classifier.of(guards, node))
            if runs is PathClass.ERROR_PATH:
                return None
            idle = idle or any(self._is_never(frame.reading, guard) for guard in tests)
        return Rank(idle, runs, possible, rank.length + 1)

    def _record(self, reached: Sighting) -> None:
        path = reached.way.frame.symbol.path
        key = (path, reached.line, reached.name.rpartition("::")[2])
        is_best = key not in self._reached or reached.rank < self._reached[key].rank
        if is_best and self._inspection.covers(self._rule, path):
            self._reached[key] = reached

    def _site(self, reached: Sighting) -> Site:
        way, rank = reached.way, reached.rank
        symbol = way.frame.symbol
        steps = [*self._guards(way, reached.node), Step(symbol.path, reached.line, f"{reached.verb} {reached.name}")]
        root = way
        while root.before:
            steps[:0] = [*self._guards(root.before, root.node), root.step]
            root = root.before
        is_ranked = not self._rule.every_path and not self._rule.require
        under = f", under {root.frame.symbol.name}" if root is not way else ""
        is_steady = rank.runs is PathClass.STEADY_STATE
        confidence: Certainty = "high" if is_steady and reached.certain and not rank.possible else "medium"
        here = way.frame.reading.condition(reached.node) if reached.node and isinstance(way.frame, CppFrame) else ""
        return Site(
            path=symbol.path,
            line=reached.line,
            message=f"{symbol.name} {reached.verb} {reached.name}{under}{f' ({rank.runs})' * is_ranked}",
            function=symbol.name,
            # Code that moves into the steady state is a new finding.
            subject=f"{reached.name} {rank.runs}",
            steps=(root.step, *steps),
            condition=conjoin(*dict.fromkeys((way.condition, here))),
            confidence=confidence if is_steady or reached.certain else "low",
            severity=None if is_steady else "note",
        )

    def _guards(self, way: Way, node: ir.Node | None) -> list[Step]:
        frame = way.frame
        return self._inspection.witness(frame.reading, node) if node and isinstance(frame, CppFrame) else []

    def _gap_sites(self) -> list[Site]:
        message = f"{counted(len(self._gaps), 'call')} under {self._title} could not be followed"
        return [self._at_root(message, "gaps", tuple(sorted(self._gaps)[:MAX_GAPS_SHOWN]))] if self._gaps else []

    @property
    def _title(self) -> str:
        first, *others = dict.fromkeys(root.symbol.name for root in self._roots)
        return first + f" and {counted(len(others), 'other root')}" * bool(others)

    def _at_root(self, message: str, subject: str = "", steps: tuple[Step, ...] = ()) -> Site:
        root = self._roots[0].symbol
        return Site(path=root.path, line=root.line, message=message, function=root.name, subject=subject, steps=steps)
