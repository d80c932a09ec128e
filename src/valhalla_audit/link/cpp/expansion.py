"""Walk one body, and give all that it sets off as edges and stops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.constructions import Constructions
from valhalla_audit.link.cpp.edges import Around, known_by
from valhalla_audit.link.cpp.forwarding import emplaced, forwarded
from valhalla_audit.link.cpp.handlers import catches, thrown
from valhalla_audit.link.cpp.launch_sites import UNFOLLOWED, Launch
from valhalla_audit.link.cpp.pointers import root_of
from valhalla_audit.link.cpp.ranges import range_calls
from valhalla_audit.link.cpp.reading import Selection
from valhalla_audit.link.cpp.targets import Targets, targets
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.link.frames import Expansion
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import EdgeKind

_SILENT = frozenset({ir.Member, ir.Block, ir.Evaluate, ir.If, ir.Return, ir.Log, ir.Cast, ir.Loop})  # only parts call
_ENCLOSING = frozenset({ir.Lambda, ir.Call, ir.Block})
_HOLDING_CODE = frozenset({ir.Lambda, ir.Inline})


class CppExpander(Constructions):
    """Expands one body. Its bases add the edges of constructors, destructors and calls through values."""

    def expand(self, root: ir.Node) -> Expansion:
        allows = self._cpp.catalogue.configuration.allows
        pending: list[tuple[ir.Node, Around]] = [(root, Around())]
        while pending:
            node, self._around = pending.pop()
            kind, around = type(node), self._around
            if type(node) is ir.Name:
                if node.local is None and node not in self._followed:
                    self._launch(node, self._launching.at_name(node, is_callee=False))
                continue
            if kind is ir.Constant or (type(node) is ir.Configured and not allows(node.condition)):
                continue
            if type(node) is ir.Call and self._binds(node):
                pending.append((node.callee, around))
                continue
            if kind not in _SILENT:
                self._visit(node)
            if kind in _ENCLOSING:
                around = self._inside(node, around)
            pending += [(child, around) for child in ir.push_children([], node)]
            if type(node) is ir.Try:
                pending[-1] = node.body, structs.replace(around, catches=catches(self._reading, node) + around.catches)
        self._around = Around()
        if self._reading.body.excess:
            is_deep = any(isinstance(node, ir.Unparsed) and node.too_deep for node in self._reading.nodes)
            name = "deeply nested code" if is_deep else "macros"
            self._stop(root, name, Targets([], "budget", self._reading.body.excess))
        return self.result

    def _inside(self, node: ir.Node, around: Around) -> Around:
        if type(node) is ir.Lambda:
            return around if node in self._called_here else structs.replace(around, is_deferred=True)
        switched = around.switched
        if type(node) is ir.Block:
            switched = self._instantiations.inside_block(node, switched)
        elif type(node) is ir.Call and node.arguments and self._takes_code(node):
            switched = self._instantiations.inside_call(node, switched)
        return around if switched is around.switched else structs.replace(around, switched=switched)

    def _takes_code(self, call: ir.Call) -> bool:
        return not _HOLDING_CODE.isdisjoint(map(type, call.arguments)) or ir.called_name(call).isupper()

    def _launch(self, node: ir.Node, launches: Iterable[Launch]) -> None:
        for each in launches:
            self._add(node, each.token, each.found, each.kind, each.via, each.name, "possible", dtypes=each.dtypes)

    def _binds(self, call: ir.Call) -> bool:
        """Whether a call is a binding library's `.def`, whose arguments run only when Python calls the binding."""
        is_def = isinstance(call.callee, ir.Member) and call.callee.name.partition("_")[0] == "def"
        return is_def and not self._reading.select(call).functions

    @cached_property
    def _called_here(self) -> set[ir.Node | None]:
        callees = (node.callee for node in self._reading.nodes if isinstance(node, ir.Call))
        return {each.local.value if isinstance(each, ir.Name) and each.local else each for each in callees}

    def _visit(self, node: ir.Node) -> None:
        reading = self._reading
        match node:
            case ir.Call():
                self._call(node)
            case ir.Declare(parameter=None, element_of=None, part_of=None):
                self._declare(node)
            case ir.New():
                self._construct(node, node.type, reading.type(node.type), node.arguments)
            case ir.Braces() if node.type:
                self._construct(node, node.type, reading.type(node.type), node.items)
            case ir.Initialise():
                field = reading.type_of(ir.Name(node.line, node.name, node.name))
                of = field if field and field.kind != "function" else reading.type(node.name)
                if not field or field.exact or not field.cls:
                    self._construct(node, node.name, of, node.arguments)
            case ir.ForEach():
                for each in range_calls(reading, node):
                    self._add(node, "for", targets(reading, each), "protocol", self._typed(node.range), each.name)
            case ir.Delete() if (pointer := reading.type_of(node.operand)) and pointer.cls and pointer.pointers == 1:
                destroyed = self._subobjects.destroyed(pointer.plain())
                self._unasked(node, "delete", destroyed, "destruct", self._typed(node.operand))
            case ir.Binary() | ir.Index() | ir.Unary() | ir.Assign() if selection := reading.operator(node):
                token = "[" if isinstance(node, ir.Index) else node.op
                self._add(node, token, targets(reading, selection), "protocol", name=selection.name)
            case ir.Index() if (table := reading.type_of(node.base)) and standard.is_map(table):
                for mapped in standard.contents(table)[1:]:
                    self._inserted(node, "[", node.base, mapped, (), "possible")
            case ir.Throw() if node.value or node.macro:
                self.result.throws.append(thrown(reading, node, self._around.catches))
            case ir.Unparsed():
                self._stop(node, "unparsed code", Targets([], "generated", "this line was not understood"))

    def _call(self, call: ir.Call) -> None:
        reading, selection = self._reading, self._reading.select(call)
        if self._cpp.hook and (replaced := self._cpp.hook.call(reading, call, selection, self._key)):
            self._take(call, replaced)
            return
        if call.arguments:
            if kernel := self._launching.kernel_given(call, selection):
                self._indirect(call, kernel, known_by(kernel) or known_by(call.callee), is_launch=True)
            self._launch(call, self._launching.looked_up(call, selection))
            self._handed_over(call, call.arguments)
        token = known_by(call.callee)
        if type(call.callee) is ir.Name:
            self._followed.add(call.callee)
            self._launch(call.callee, self._launching.at_name(call.callee, is_callee=True))
        if selection.pointer:
            self._indirect(call, selection.pointer, token, call.launch)
        elif selection.constructs and selection.constructs.cls:
            spelled = call.callee.spelled if isinstance(call.callee, ir.Name) else token
            self._constructed(call, spelled, selection, call.arguments[token == "allocate_shared" :])
        elif selection.functions:
            kind: EdgeKind | None = "protocol" if selection.functions[0].name == "operator()" else None
            if pack := forwarded(reading, call, selection):
                selection = structs.replace(selection, bindings=selection.bindings + pack)
            self._add(call, token, targets(reading, selection), "launch" if call.launch else kind, name=selection.name)
        elif isinstance(call.callee, ir.Member) and selection.receiver and _is_emplacing(token, selection.receiver):
            for of, given in emplaced(reading, call, selection.receiver):
                self._inserted(call, token, call.callee.base, of, given, "exact")
        elif isinstance(call.callee, ir.Member) and selection.receiver is None:
            self._stop(call, token, Targets([], "dynamic", "the type of the object is not known"))
        elif call.launch:
            self._stop(call, selection.name, Targets([], "dynamic", UNFOLLOWED, targets(reading, selection).candidates))
        elif chosen := list(self._of_alternatives(call, selection)):
            for each in chosen:
                self._add(call, token, targets(reading, each), None, name=each.name, confidence="possible")
        elif not _is_routine(selection) and not self._cpp.dtypes.switches(token):
            self._add(call, token, targets(reading, selection), None, name=selection.name.removeprefix("?::"))

    def _of_alternatives(self, call: ir.Call, selection: Selection) -> Iterator[Selection]:
        """The called method in each of the types that a `std::conditional_t` may choose."""
        reading, callee, owner = self._reading, call.callee, selection.receiver
        if isinstance(callee, ir.Name) and dict(reading.where.usings).get(callee.text.rpartition("::")[0]):
            owner = reading.type(callee.text.rpartition("::")[0])
        for of in standard.alternatives(owner) if owner and owner.last == "conditional_t" else ():
            if (found := self._cpp.names.member(of, ir.called_name(call))).functions:
                yield reading.among(found, call.arguments, (), of, False)

    def _typed(self, node: ir.Expression) -> tuple[Step, ...]:
        """The declaration that gives a variable its type."""
        node = root_of(node)
        if isinstance(node, ir.Name) and node.local:
            return (Step(self._path, node.local.line, "declared here"),)
        return tuple(Step(each.path, each.line, "declared here") for each in self._reading.find(node).variables[:1])


def _is_emplacing(method: str, receiver: Type) -> bool:
    return method in standard.EMPLACING and standard.is_standard(receiver)


def _is_routine(selection: Selection) -> bool:
    """Whether a call is a conversion or a use of the standard library, which are too common to be worth a stop."""
    is_standard = selection.name.startswith(("std::", "__")) or bool(selection.result and not selection.receiver)
    is_number = bool(selection.constructs and standard.category(selection.constructs))
    return is_standard or is_number or bool(selection.receiver and standard.is_standard(selection.receiver))
