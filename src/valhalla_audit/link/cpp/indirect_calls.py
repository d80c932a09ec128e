"""Calls through function pointers and `std::function`, and functions that are handed over as arguments."""

from __future__ import annotations

from collections.abc import Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.edges import EdgeRecorder, known_by
from valhalla_audit.link.cpp.launch_sites import UNFOLLOWED
from valhalla_audit.link.cpp.pointers import HeldFunction, Pointers, named_function, root_of
from valhalla_audit.link.cpp.targets import Targets, targets
from valhalla_audit.model.chain import EdgeKind

MAX_HELD = 24  # past this many different functions, a call through a value is a stop that lists them


class IndirectCalls(EdgeRecorder):
    """The layer of `CppExpander` that adds the edges of calls through values, and of callbacks."""

    def _indirect(self, call: ir.Call, pointer: ir.Expression, token: str, is_launch: bool) -> None:
        search = Pointers(self._key, None if is_launch else len(call.arguments))
        held = search.held(self._reading, pointer)
        made_by = self._cpp.bodies.made_by  # the functions that one macro makes are much alike, and count as one
        selections = [each.selection for each in held if each.selection]
        named = {use.name if (use := made_by.get(each.functions[0])) else each.name for each in selections}
        if len(named) + sum(each.selection is None for each in held) > MAX_HELD:
            listed = tuple(each.step for each in held)
            self._stop(call, token, Targets([], "dynamic", f"a table of {len(held)} functions", listed))
            return
        for each in held:
            self._held(call, token, each, "launch" if is_launch else "indirect")
        if not held:
            detail = UNFOLLOWED if is_launch else "called through a value"
            self._stop(call, token or "a computed function", Targets([], "dynamic", detail), True)
        elif search.gaps:
            self._stop(call, token, Targets([], "dynamic", "it may hold other functions", tuple(search.gaps)), True)

    def _held(self, node: ir.Node, token: str, held: HeldFunction, kind: EdgeKind) -> None:
        if held.selection:
            found = targets(held.reading, held.selection)
            via = (held.step, *self._cpp.origin(held.reading.body, held.node.line, known_by(held.node))[1])
            if not any(map(self._cpp.launches.is_kernel, held.selection.functions)):
                self._add(node, token, found, kind, via, held.selection.name, "possible")
            elif held.reading.body is not self._reading.body:  # or else the edge stands where the kernel is named
                self._add(
                    node, token, self._launching.kernels(held.selection), "launch", via, held.selection.name, "possible"
                )
        elif held.reading.body is not self._reading.body and isinstance(held.node, ir.Lambda):
            self._edge(
                node,
                token,
                self._cpp.lambda_frame(held.reading, held.node, key=self._key),
                kind,
                "possible",
                (held.step,),
            )

    def _handed_over(self, node: ir.Node, given: Sequence[ir.Expression]) -> None:
        """A function named as an argument may be run by whatever receives it."""
        for argument in given:
            named = root_of(argument)
            if (
                isinstance(named, ir.Name)
                and not named.local
                and (selection := named_function(self._reading, argument))
            ):
                if not any(map(self._cpp.launches.is_kernel, selection.functions)):
                    found = targets(self._reading, selection)
                    self._add(named, named.last, found, "callback", name=selection.name, confidence="possible")
            elif self._is_stored_function(argument):
                held = Pointers(self._key).held(self._reading, argument)
                for each in held if len(held) <= MAX_HELD else ():
                    self._held(argument, known_by(argument), each, "callback")

    def _is_stored_function(self, node: ir.Expression) -> bool:
        """A field or a global that holds a function, such as a `std::function` member; or a local that names one."""
        if type(node) is ir.Name and node.local:
            return type(node.local.value) in (ir.Name, ir.Unary) and self._reading.type_of(node) is standard.CALLABLE
        is_stored = isinstance(node, ir.Name | ir.Member) and self._reading.find(node).variables
        of = self._reading.type_of(node) if is_stored else None
        return of is not None and (of.kind == "function" or (of.last == "function" and of.cls is None))
