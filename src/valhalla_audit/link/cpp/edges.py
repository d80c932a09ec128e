"""Turn the targets of a call into edges and stops, with the conditions and the lines that prove them."""

from __future__ import annotations

from functools import cached_property

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp.dtypes import Instantiations, Switched
from valhalla_audit.link.cpp.frames import Framer
from valhalla_audit.link.cpp.launch_sites import LaunchSites
from valhalla_audit.link.cpp.pointers import root_of
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.targets import Callee, Targets
from valhalla_audit.link.frames import Catch, Expansion, Frame, FrameEdge, FrameStop
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind
from valhalla_audit.model.condition import conjoin

MAX_CANDIDATES = 20


def known_by(node: ir.Expression) -> str:
    """The identifier that best names an expression: `c` for `a.b->c[i]`."""
    node = root_of(node)
    match node:
        case ir.Name():
            return node.last
        case ir.Member():
            return node.name
        case ir.Call():
            return known_by(node.callee)
        case ir.Binary():
            return known_by(node.right)
        case ir.Braces():
            return type_name(node.type).last.name
    return ""


class Around(Struct, frozen=True):
    """What encloses a node: the handlers of `try` blocks, and the dtype switches.

    The node `is_deferred` inside a lambda that the body does not call itself.
    """

    is_deferred: bool = False
    catches: tuple[Catch, ...] = ()
    switched: Switched = ()


class EdgeRecorder:
    """The lowest layer of `CppExpander`: it collects the edges and stops of one body in `result`.

    `sites` pairs each edge with the node of the body that makes it. `key` is the operator being traced, if any.
    """

    def __init__(self, cpp: Framer, reading: Reading, key: str = "", function: Function | None = None) -> None:
        self.result = Expansion()
        self.sites: list[tuple[ir.Node, FrameEdge]] = []
        self._reading = reading
        self._cpp = cpp
        self._subobjects = cpp.subobjects
        self._path = reading.body.path
        self._key = key
        self._launching = LaunchSites(reading, function, cpp.launches, cpp.kernel_names)
        self._around = Around()
        self._followed: set[ir.Node] = set()  # the names that have their edges already

    @cached_property
    def _instantiations(self) -> Instantiations:
        return Instantiations(self._reading, self._cpp.dtypes)

    def _add(
        self,
        node: ir.Node,
        token: str,
        found: Targets,
        kind: EdgeKind | None,
        via: tuple[Step, ...] = (),
        name: str = "",
        confidence: Confidence = "exact",
        condition: str = "",
        dtypes: tuple[str, ...] | None = None,
    ) -> None:
        for callee in found.callees:
            frame = self._cpp.frame(callee.function, callee.this, callee.bindings, self._key_for(callee))
            is_generic = callee.function.template or (callee.this and callee.this.arguments)
            own = self._instantiations.of(node, self._around.switched) if is_generic and dtypes is None else dtypes
            sureness = max(confidence, callee.confidence)
            self._edge(node, token, frame, kind or callee.kind, sureness, via, condition, own or ())
        if found.reason:
            self._stop(node, name or token, found, kind == "launch" and found.reason == "dynamic")

    def _key_for(self, callee: Callee) -> str:
        """The operator's key for a callee. Only the same object and folder get it, so utilities are read only once."""
        this = self._reading.this
        is_own = this and callee.this and callee.this.cls is this.cls
        return self._key if is_own or callee.function.path.rpartition("/")[0] == self._path.rpartition("/")[0] else ""

    def _edge(
        self,
        node: ir.Node,
        token: str,
        target: Frame,
        kind: EdgeKind,
        confidence: Confidence,
        via: tuple[Step, ...],
        condition: str = "",
        dtypes: tuple[str, ...] = (),
    ) -> None:
        token, through, macro_condition = self._cpp.origin(self._reading.body, node.line, token)
        condition = conjoin(self._reading.condition(node), macro_condition, condition)
        if self._around.is_deferred:
            kind, confidence = "callback" if kind == "call" else kind, "possible"
        if self._cpp.catalogue.configuration.allows(conjoin(condition, target.symbol.condition)):
            edge = FrameEdge(
                target, kind, confidence, self._path, node.line, token, condition, through + via, self._around.catches
            )
            if dtypes or kind == "launch":
                edge = structs.replace(edge, dtypes=dtypes, handed="kernel" if kind == "launch" else "")
            self.result.edges.append(edge)
            self.sites.append((node, edge))

    def _stop(self, node: ir.Node, name: str, found: Targets, through_value: bool = False) -> None:
        if found.reason and self._cpp.catalogue.configuration.allows(self._reading.condition(node)):
            candidates = found.candidates[:MAX_CANDIDATES]
            self.result.stops.append(
                FrameStop(name, found.reason, self._path, node.line, found.detail, candidates, (), through_value)
            )

    def _take(self, node: ir.Node, expansion: Expansion) -> None:
        self.result.edges += expansion.edges
        self.result.stops += expansion.stops
        self.result.throws += expansion.throws
        self.sites += ((node, edge) for edge in expansion.edges)
