"""Judges `A → B` as the claim that A calls B, directly or not. Two real names can still make a false claim."""

import builtins
import re
from collections import deque

from valhalla_audit.cite.citations import CitedCall, Name, Ruling
from valhalla_audit.cite.definitions import NamedPlace, NamedPlaces
from valhalla_audit.cite.names import CitedNames
from valhalla_audit.cite.shapes import looks_like_code
from valhalla_audit.cite.usage import Usage
from valhalla_audit.link.frames import Frame, FrameEdge, FrameStop
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.patterns import GLOB, Patterns

_MAX_FRAMES = 1000
_FRAMES_IF_SIBLINGS = 100
_MAX_NAMESAKES = 8
_EDGES_NAMED = 3


class Arrows:
    def __init__(self, definitions: NamedPlaces, usage: Usage, names: CitedNames, linker: Linker) -> None:
        self._definitions = definitions
        self._usage = usage
        self._names = names
        self._frames = linker.frames
        self._is_utility = Patterns(linker.plan.settings.fold, GLOB).matches

    def judge(self, arrow: CitedCall) -> Ruling | None:
        """Rule on a cited call; None for an arrow that means something else: a mapping, a conversion, a return type."""
        caller, callee = arrow.caller, arrow.callee
        lacking = [
            name for name in (caller, callee) if (ruling := self._names.judge(name)) and ruling.verdict == "absent"
        ]
        if not all(name in lacking or self._is_callable(name) for name in (caller, callee)):
            return None
        if lacking:
            return Ruling("absent", f"{lacking[0].text} is not in the source")
        functions = [each for each in self._definitions.named(caller.parts) if each.kind == "function"]
        starts = self._starts(caller, callee, functions)
        if not starts:
            return Ruling("unknown", f"{caller.text} does not name one function of the source")
        common = self._common_caller(caller, callee)
        found = self._search(starts, callee, _FRAMES_IF_SIBLINGS if common else _MAX_FRAMES)
        if found.verdict == "holds":
            return found
        if common:
            reason = f"no call was found, but {common.spelled(2)} calls both: the arrow may mean 'then'"
            return Ruling("unknown", reason, common.path, common.line)
        if found.verdict == "absent" and len(starts) < len(functions):
            return Ruling("unknown", f"no call was found, and many functions are named {caller.text}")
        # `Load → Run` may be two stages, and a Python class two things: what builds it and what calls it.
        if found.verdict == "absent" and not all(map(self._is_plainly_a_function, (caller, callee))):
            return Ruling("unknown", found.reason, found.path, found.line)
        return found

    def _starts(self, caller: Name, callee: Name, functions: list[NamedPlace]) -> list[Frame]:
        if len(functions) > _MAX_NAMESAKES:
            functions = [each for each in functions if self._spells(each, callee)][:_MAX_NAMESAKES]
        elif (not functions or "." in caller.text) and (frames := self._frames(caller.text)):
            return list(frames)
        return [frame for each in functions for frame in self._frames(f"{each.path}:{each.line}")]

    def _is_callable(self, name: Name) -> bool:
        """Whether a name is a function or Python class of the tree, or a function from outside that the tree calls."""
        if found := self._definitions.named(name.parts):
            return found[0].kind in ("function", "declaration") or (found[0].kind == "class" and found[0].is_python)
        if hasattr(builtins, name.text):
            return False  # `f(x) -> dict`
        return bool("." in name.text and self._frames(name.text)) or self._usage.is_called(name.parts[-1])

    def _is_plainly_a_function(self, name: Name) -> bool:
        marked = len(name.parts) > 1 or name.called or name.setting == "code" or looks_like_code(name.text)
        return marked and not any(each.kind == "class" for each in self._definitions.named(name.parts[-1:]))

    def _search(self, starts: list[Frame], callee: Name, limit: int) -> Ruling:
        """Search the call graph breadth first for the callee.

        It is absent only if the search ran out, no unresolved call is likely to matter, and no function met spells it.
        """
        targets = {frame.symbol for frame in self._frames(callee.text)} if "." in callee.text else set()
        queue: deque[tuple[Frame, tuple[str, ...], FrameEdge | None]] = deque((frame, (), None) for frame in starts)
        seen = set(starts)
        doubt = None
        while queue:
            frame, way, first = queue.popleft()
            expansion = frame.expand()
            for edge in expansion.edges:
                symbol = edge.target.symbol
                if symbol in targets or _is_named(symbol.name, callee):
                    return _reached(way, first or edge)
                if edge.target not in seen and not self._is_utility(symbol.name) and len(seen) <= limit:
                    seen.add(edge.target)
                    queue.append((edge.target, (*way, symbol.name), first or edge))
            for stop in expansion.stops:
                if stop.reason == "external" and _is_named(stop.name, callee):
                    return _reached(way, first or stop)
                if stop.candidates or frame.symbol.role == "glue" or (stop.reason != "external" and not way):
                    reason = f"the call of {stop.name} could not be followed ({stop.reason})"
                    doubt = doubt or Ruling("unknown", reason, stop.path, stop.line)
            if line := self._spells(frame.symbol, callee):
                reason = f"{frame.symbol.name} spells {callee.parts[-1]}, but no call of it was resolved"
                doubt = Ruling("unknown", reason, frame.symbol.path, line)
        start = starts[0].symbol
        if len(seen) > limit:
            return doubt or Ruling("unknown", f"no path among the first {limit:,} functions", start.path, start.line)
        return doubt or Ruling("absent", f"{start.name} does not reach {callee.text}", start.path, start.line)

    def _spells(self, function: NamedPlace | Symbol, name: Name) -> int:
        lines = self._usage.lines_with(name.parts[-1], function.path)
        return next((line for line in lines if function.line <= line <= function.end_line), 0)

    def _common_caller(self, first: Name, second: Name) -> NamedPlace | None:
        for path in self._usage.files_with(first.parts[-1], second.parts[-1]):
            for each in self._definitions.all_in(path):
                is_other = each.kind == "function" and each.parts[-1] not in (first.parts[-1], second.parts[-1])
                if is_other and self._spells(each, first) and self._spells(each, second):
                    return each
        return None


def _is_named(qualified: str, name: Name) -> bool:
    return tuple(re.split(r"::|\.|->", qualified))[-len(name.parts) :] == name.parts


def _reached(way: tuple[str, ...], call: FrameEdge | FrameStop) -> Ruling:
    if len(way) > _EDGES_NAMED:
        return Ruling("holds", f"through {way[0]} and {len(way) - 1} more", call.path, call.line)
    return Ruling("holds", f"through {' → '.join(way)}" if way else "called here", call.path, call.line)
