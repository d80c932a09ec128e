"""The constructors and destructors that a body runs, whether it names them or not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import trails
from valhalla_audit.link.cpp.indirect_calls import IndirectCalls
from valhalla_audit.link.cpp.reading import Selection
from valhalla_audit.link.cpp.subobjects import Implied
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.types import Type, without_bounds
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind


class Constructions(IndirectCalls):
    """The layer of `CppExpander` that adds the edges to constructors and destructors."""

    def implied(self, function: Function) -> None:
        """Add what a constructor or a destructor runs implicitly, for the bases and fields of its class."""
        reading, owner = self._reading, self._reading.where.owner
        if owner is None or owner.cls is None or function.name.lstrip("~") != owner.cls.name:
            return
        at = ir.Node(function.line)
        if function.name.startswith("~"):
            self._unasked(at, owner.cls.name, self._subobjects.destroyed_after(owner, self._path), "destruct")
            return
        named = {node.name for node in reading.nodes if isinstance(node, ir.Initialise)}
        classes = {reading.type(name).cls for name in named}
        for part in self._subobjects.of(owner) if owner.cls not in classes else ():
            if part.field.name not in named if part.field else part.type.cls not in classes:
                self._unasked(at, owner.cls.name, self._subobjects.constructing(part, owner), "construct")

    def _unasked(
        self, node: ir.Node, token: str, implied: Iterable[Implied], kind: EdgeKind, via: tuple[Step, ...] = ()
    ) -> None:
        for each in implied:
            if isinstance(each.runs, Variable):
                assert each.owner.cls
                steps = (
                    *via,
                    *each.via,
                    Step(each.owner.cls.path, each.owner.cls.line, "it has a default initialiser"),
                )
                frame = self._cpp.initialiser_frame(each.runs, each.owner)
                self._edge(node, token, frame, "protocol", each.confidence, steps, each.condition)
            elif isinstance(each.runs, Selection):
                found = targets(self._reading, each.runs)
                self._add(node, token, found, kind, via + each.via, each.runs.name, each.confidence, each.condition)
            else:
                self._stop(node, f"{each.owner.name}::~{each.owner.last}", each.runs)

    def _declare(self, local: ir.Declare) -> None:
        reading, spelled = self._reading, without_bounds(local.type)
        of = reading.type_of(local) if spelled == local.type else reading.type(spelled)
        if of is None or type_name(spelled).reference:
            return
        given = (local.arguments or ()) if local.value is None else reading.initialising(local.value)
        if given is not None and type_name(spelled).plain != "auto" and (spelled == local.type or not given):
            self._construct(local, spelled, of, given)
        if not of.pointers and not local.static and (of.cls or of.arguments):
            exact = structs.replace(of, const=False, exact=of.cls is not None)
            self._unasked(local, local.name, self._subobjects.destroyed(exact), "destruct")

    def _construct(self, node: ir.Node, spelled: str, of: Type, given: Sequence[ir.Expression]) -> None:
        self._handed_over(node, given)
        if of.cls and not of.pointers:
            self._constructed(node, spelled, self._reading.construct(of, given), given)

    def _constructed(self, node: ir.Node, spelled: str, selection: Selection, given: Sequence[ir.Expression]) -> None:
        made, token, reading = selection.constructs, type_name(spelled).last.name, self._reading
        assert made and made.cls
        via = trails.through_aliases(self._cpp, Step(self._path, node.line), spelled, reading.where, made, self._usings)
        written = self._cpp.words_on(self._path, node.line)
        own = node.name if isinstance(node, ir.Declare) else "new" if isinstance(node, ir.New) else ""
        if token not in written and own in written:
            token = own  # the type stands on another line
        self._built(node, token, selection, given, via, "exact")
        if self._cpp.hook and (extra := self._cpp.hook.constructed(reading, node, made)):
            self._take(node, extra)

    def _inserted(
        self,
        node: ir.Node,
        token: str,
        container: ir.Expression,
        of: Type,
        given: Sequence[ir.Expression],
        confidence: Confidence,
    ) -> None:
        """A standard container builds an element in place."""
        if of.cls is None or of.pointers:
            return
        reading, here = self._reading, Step(self._path, node.line)
        start, spelled, where = trails.declaration(reading, container) or (here, "", reading.where)
        via = (start,) * (start is not here) + trails.through_aliases(
            self._cpp, start, spelled, where, of, self._usings
        )
        # One argument of unknown type may well be a finished element.
        is_vague = len(given) == 1 and reading.type_of(given[0]) is None
        self._built(node, token, reading.construct(of, given), given, via, "possible" if is_vague else confidence)

    def _built(
        self,
        node: ir.Node,
        token: str,
        selection: Selection,
        given: Sequence[ir.Expression],
        via: tuple[Step, ...],
        confidence: Confidence,
    ) -> None:
        made, found = selection.constructs, targets(self._reading, selection)
        assert made and made.cls
        maker = selection.owner.cls if selection.owner else made.cls
        bases = self._subobjects.of(made) if maker is not made.cls else ()
        inherited = tuple(each.step for each in bases if each.type.cls is maker and not each.field)
        self._add(node, token, found, "construct", via + inherited, made.name, confidence)
        if not found.callees and not found.reason and self._cpp.names.bases(made):
            self._edge(node, token, self._cpp.class_frame(made.cls), "construct", confidence, via)
        implied = self._subobjects.left_to_default(self._reading, selection, given)
        self._unasked(
            node, token, implied if confidence == "exact" else map(Implied.doubted, implied), "construct", via
        )

    @cached_property
    def _usings(self) -> tuple[ir.Using, ...]:
        return tuple(node for node in self._reading.nodes if isinstance(node, ir.Using))
