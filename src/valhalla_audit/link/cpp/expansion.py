"""Everything that one body sets off, as hops and halts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Alias, Function, Variable
from valhalla_audit.facts.cpp.spelling import TypeName, type_name
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.handlers import catches, thrown
from valhalla_audit.link.cpp.pointers import Held, Pointers, named_function, root_of
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.targets import Callee, Targets, destructors, targets
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.link.frames import Catch, Expansion, Frame, Halt, Hop
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind
from valhalla_audit.model.condition import conjoin

if TYPE_CHECKING:
    from valhalla_audit.link.cpp.resolver import CppResolver

MAX_HELD = 24  # past this many different functions, a call through a value is a stop that lists them
MAX_CANDIDATES = 20
_MAX_ALIASES = 4


def _word(node: ir.Expression) -> str:
    """The identifier by which an expression is best known."""
    node = root_of(node)
    match node:
        case ir.Name():
            return node.last
        case ir.Member():
            return node.name
        case ir.Call():
            return _word(node.callee)
        case ir.Binary():
            return _word(node.right)
        case ir.Braces():
            return type_name(node.type).last.name
    return ""


class Expander:
    """`sites` pairs each hop with the node of the body that makes it. `key` is the operator being traced, if any."""

    def __init__(self, reading: Reading, key: str = "") -> None:
        self.result = Expansion()
        self.sites: list[tuple[ir.Node, Hop]] = []
        self._reading = reading
        self._cpp: CppResolver = reading.cpp
        self._path = reading.body.path
        self._key = key
        self._deferred = False  # inside a lambda that this body does not call itself
        self._catches: tuple[Catch, ...] = ()

    def expand(self, root: ir.Node) -> Expansion:
        allows = self._cpp.catalogue.configuration.allows
        pending: list[tuple[ir.Node, bool, tuple[Catch, ...]]] = [(root, False, ())]
        while pending:
            node, self._deferred, self._catches = pending.pop()
            if isinstance(node, ir.Configured) and not allows(node.condition):
                continue
            if isinstance(node, ir.Call) and self._binds(node):
                pending.append((node.callee, self._deferred, self._catches))
                continue
            self._visit(node)
            deferred = self._deferred or (isinstance(node, ir.Lambda) and node not in self._called_here)
            for child in reversed(ir.children(node)):
                is_tried = isinstance(node, ir.Try) and child is node.body
                inner = catches(self._reading, node) if isinstance(node, ir.Try) and is_tried else ()
                pending.append((child, deferred, inner + self._catches))
        self._deferred, self._catches = False, ()
        if self._reading.body.excess:
            name = "macros" if self._reading.body.excess.startswith("macros") else "deeply nested code"
            self._halt(root, name, Targets([], "budget", self._reading.body.excess))
        return self.result

    def implied(self, function: Function) -> None:
        """Add the constructors and destructors of bases, which a constructor or a destructor runs unasked."""
        owner = self._reading.where.owner
        if owner is None or owner.cls is None or function.name.lstrip("~") != owner.cls.name:
            return
        named = {self._reading.type(n.name).cls for n in self._reading.nodes if isinstance(n, ir.Initialise)}
        at = ir.Node(function.line)
        for base in self._cpp.names.bases(owner) if owner.cls not in named else ():
            via = (Step(owner.cls.path, self._line_naming(owner.cls.path, owner.cls.line, base.last), "base class"),)
            if base.cls and function.name.startswith("~"):
                exact = Type(base.name, "class", base.cls, base.arguments, exact=True)
                self._add(at, owner.cls.name, destructors(self._reading, exact), "destruct", via)
            elif base.cls and base.cls not in named:
                self._add(
                    at, owner.cls.name, targets(self._reading, self._reading.construct(base, ())), "construct", via
                )

    def _line_naming(self, path: str, line: int, word: str, last: int = 0) -> int:
        return next((n for n in range(line, (last or line + 5) + 1) if word in self._cpp.words_on(path, n)), line)

    def _binds(self, call: ir.Call) -> bool:
        """What `.def` is given runs when Python calls the binding, and not on behalf of the code that binds it."""
        is_def = isinstance(call.callee, ir.Member) and call.callee.name.partition("_")[0] == "def"
        return is_def and not self._reading.select(call).functions

    @cached_property
    def _called_here(self) -> set[ir.Node | None]:
        callees = (node.callee for node in self._reading.nodes if isinstance(node, ir.Call))
        return {each.local.value if isinstance(each, ir.Name) and each.local else each for each in callees}

    def _visit(self, node: ir.Node) -> None:
        reading = self._reading
        match node:
            case ir.Name() | ir.Member() | ir.Constant():
                pass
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
            case ir.Delete() if (pointer := reading.type_of(node.operand)) and pointer.cls and pointer.pointers == 1:
                self._add(node, "delete", destructors(reading, pointer.plain()), "destruct", self._typed(node.operand))
            case ir.Binary() | ir.Index() | ir.Unary() | ir.Assign() if selection := reading.operator(node):
                token = "[" if isinstance(node, ir.Index) else node.op
                self._add(node, token, targets(reading, selection), "protocol", name=selection.name)
            case ir.Throw() if node.value or node.macro:
                self.result.throws.append(thrown(reading, node, self._catches))
            case ir.Unparsed():
                self._halt(node, "unparsed code", Targets([], "generated", "this line was not understood"))

    def _declare(self, local: ir.Declare) -> None:
        of = self._reading.type_of(local)
        if of is None or type_name(local.type).reference:
            return
        is_deduced = type_name(local.type).plain == "auto"
        if local.value is None or (isinstance(local.value, ir.Braces) and not local.value.type):
            given = local.value.items if isinstance(local.value, ir.Braces) else local.arguments or ()
            if not is_deduced:
                self._construct(local, local.type, of, given)
        if of.cls and not of.pointers and not local.static:
            exact = Type(of.name, "class", of.cls, of.arguments, exact=True)
            self._add(local, local.name, destructors(self._reading, exact), "destruct")

    def _construct(self, node: ir.Node, spelled: str, of: Type, given: Sequence[ir.Expression]) -> None:
        self._handed_over(node, given)
        if of.cls and not of.pointers:
            self._constructed(node, spelled, self._reading.construct(of, given))

    def _constructed(self, node: ir.Node, spelled: str, selection: Selection) -> None:
        made, token = selection.constructs, type_name(spelled).last.name
        assert made and made.cls
        found = targets(self._reading, selection)
        via = self._spelling(node.line, spelled, made.last)
        self._add(node, token, found, "construct", via, made.name)
        if not found.callees and not found.reason and self._cpp.names.bases(made):
            self._hop(node, token, self._cpp.class_frame(made.cls), "construct", "exact", via)
        if self._cpp.hook and (extra := self._cpp.hook.constructed(self._reading, node, made)):
            self._take(node, extra)

    def _spelling(self, line: int, spelled: str, word: str) -> tuple[Step, ...]:
        """The declarations of the field and the aliases through which a line comes to mean a class."""
        cpp, where = self._cpp, self._reading.where
        steps = [Step(self._path, line)]
        while word not in cpp.words_on(steps[-1].path, steps[-1].line) and len(steps) <= _MAX_ALIASES:
            name = type_name(spelled)
            name = (
                type_name(name.last.arguments[0]) if name.last.name in standard.MAKERS and name.last.arguments else name
            )
            local = next((n for n in self._reading.nodes if isinstance(n, ir.Using) and n.name == name.plain), None)
            fact = next(iter(cpp.names.lookup(TypeName(name.parts), where).facts), None)
            if local and len(steps) == 1:
                steps.append(Step(self._path, local.line, "an alias"))
                spelled = local.target
            elif isinstance(fact, Alias | Variable):
                steps.append(
                    Step(fact.path, self._line_naming(fact.path, fact.line, word, fact.end_line), "declared here")
                )
                spelled, where = fact.target if isinstance(fact, Alias) else fact.type, cpp.names.where(fact)
            else:
                return ()
        return tuple(steps[1:])

    def _call(self, call: ir.Call) -> None:
        reading, selection = self._reading, self._reading.select(call)
        if self._cpp.hook and (replaced := self._cpp.hook.call(reading, call, selection, self._key)):
            self._take(call, replaced)
            return
        self._handed_over(call, call.arguments)
        token = _word(call.callee)
        if selection.pointer:
            self._indirect(call, selection.pointer, token)
        elif selection.constructs and selection.constructs.cls:
            self._constructed(call, call.callee.spelled if isinstance(call.callee, ir.Name) else token, selection)
        elif selection.functions:
            kind: EdgeKind | None = "protocol" if selection.functions[0].name == "operator()" else None
            self._add(call, token, targets(reading, selection), "launch" if call.launch else kind, name=selection.name)
        elif isinstance(call.callee, ir.Member) and selection.receiver is None:
            self._halt(call, token, Targets([], "dynamic", "the type of the object is not known"))
        elif not _is_routine(selection):
            self._halt(call, selection.name.removeprefix("?::"), targets(reading, selection))

    def _indirect(self, call: ir.Call, pointer: ir.Expression, token: str) -> None:
        search = Pointers(self._key, len(call.arguments))
        held = search.held(self._reading, pointer)
        named = {each.selection.name for each in held if each.selection}
        if len(named) + sum(each.selection is None for each in held) > MAX_HELD:
            listed = tuple(each.step for each in held)
            self._halt(call, token, Targets([], "dynamic", f"a table of {len(held)} functions", listed))
            return
        for each in held:
            self._held(call, token, each, "launch" if call.launch else "indirect")
        if not held:
            self._halt(call, token or "a computed function", Targets([], "dynamic", "called through a value"))

    def _held(self, node: ir.Node, token: str, held: Held, kind: EdgeKind) -> None:
        if held.selection:
            found = targets(held.reading, held.selection)
            via = (held.step, *self._cpp.origin(held.reading.body, held.node.line, _word(held.node))[1])
            self._add(node, token, found, kind, via, held.selection.name, "possible")
        elif held.reading.body is not self._reading.body and isinstance(held.node, ir.Lambda):
            self._hop(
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
                found = targets(self._reading, selection)
                self._add(named, named.last, found, "callback", name=selection.name, confidence="possible")
            elif self._is_stored_function(argument):
                held = Pointers(self._key).held(self._reading, argument)
                for each in held if len(held) <= MAX_HELD else ():
                    self._held(argument, _word(argument), each, "callback")

    def _is_stored_function(self, node: ir.Expression) -> bool:
        """A field or a global that holds a function, such as a `std::function` member."""
        is_stored = isinstance(node, ir.Name | ir.Member) and self._reading.find(node).variables
        of = self._reading.type_of(node) if is_stored else None
        return of is not None and (of.kind == "function" or (of.last == "function" and of.cls is None))

    def _typed(self, node: ir.Expression) -> tuple[Step, ...]:
        """The declaration that gives a variable its type."""
        node = root_of(node)
        if isinstance(node, ir.Name) and node.local:
            return (Step(self._path, node.local.line, "declared here"),)
        return tuple(Step(each.path, each.line, "declared here") for each in self._reading.find(node).variables[:1])

    def _add(
        self,
        node: ir.Node,
        token: str,
        found: Targets,
        kind: EdgeKind | None,
        via: tuple[Step, ...] = (),
        name: str = "",
        confidence: Confidence = "exact",
    ) -> None:
        for callee in found.callees:
            frame = self._cpp.frame(callee.function, callee.this, callee.bindings, self._key_for(callee))
            self._hop(node, token, frame, kind or callee.kind, max(confidence, callee.confidence), via)
        if found.reason:
            self._halt(node, name or token, found)

    def _key_for(self, callee: Callee) -> str:
        """The key stays with the object and with the files beside it, so that shared utilities are read only once."""
        this = self._reading.this
        is_own = this and callee.this and callee.this.cls is this.cls
        return self._key if is_own or callee.function.path.rpartition("/")[0] == self._path.rpartition("/")[0] else ""

    def _hop(
        self, node: ir.Node, token: str, target: Frame, kind: EdgeKind, confidence: Confidence, via: tuple[Step, ...]
    ) -> None:
        token, through, macro_condition = self._cpp.origin(self._reading.body, node.line, token)
        condition = conjoin(self._reading.condition(node), macro_condition)
        if self._deferred:
            kind, confidence = "callback" if kind == "call" else kind, "possible"
        if self._cpp.catalogue.configuration.allows(conjoin(condition, target.symbol.condition)):
            hop = Hop(target, kind, confidence, self._path, node.line, token, condition, through + via, self._catches)
            self.result.hops.append(hop)
            self.sites.append((node, hop))

    def _halt(self, node: ir.Node, name: str, found: Targets) -> None:
        if found.reason and self._cpp.catalogue.configuration.allows(self._reading.condition(node)):
            candidates = found.candidates[:MAX_CANDIDATES]
            self.result.halts.append(Halt(name, found.reason, self._path, node.line, found.detail, candidates))

    def _take(self, node: ir.Node, expansion: Expansion) -> None:
        self.result.hops += expansion.hops
        self.result.halts += expansion.halts
        self.result.throws += expansion.throws
        self.sites += ((node, hop) for hop in expansion.hops)


def _is_routine(selection: Selection) -> bool:
    """A conversion, or a use of the standard library: too common to be worth a stop."""
    is_standard = selection.name.startswith(("std::", "__")) or bool(selection.result and not selection.receiver)
    return is_standard or bool(selection.receiver and standard.is_standard(selection.receiver))
