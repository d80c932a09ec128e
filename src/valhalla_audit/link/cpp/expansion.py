"""Everything that one body sets off, as hops and halts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import standard, trails
from valhalla_audit.link.cpp.dtypes import Instantiations, Switched
from valhalla_audit.link.cpp.forwarding import emplaced, forwarded
from valhalla_audit.link.cpp.frames import Framer
from valhalla_audit.link.cpp.handlers import catches, thrown
from valhalla_audit.link.cpp.launch_sites import UNFOLLOWED, Launch, LaunchSites
from valhalla_audit.link.cpp.pointers import Held, Pointers, named_function, root_of
from valhalla_audit.link.cpp.ranges import range_calls
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.subobjects import Implied
from valhalla_audit.link.cpp.targets import Callee, Targets, targets
from valhalla_audit.link.cpp.types import Type, without_bounds
from valhalla_audit.link.frames import Catch, Expansion, Frame, Halt, Hop
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind
from valhalla_audit.model.condition import conjoin

MAX_HELD = 24  # past this many different functions, a call through a value is a stop that lists them
MAX_CANDIDATES = 20
_SILENT = frozenset({ir.Member, ir.Block, ir.Evaluate, ir.If, ir.Return, ir.Log, ir.Cast, ir.Loop})  # only parts call
_ENCLOSING = frozenset({ir.Lambda, ir.Call, ir.Block})
_HOLDING_CODE = frozenset({ir.Lambda, ir.Inline})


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


class _Around(Struct, frozen=True):
    """What encloses a node. It `is_deferred` inside a lambda that the body does not call itself."""

    is_deferred: bool = False
    catches: tuple[Catch, ...] = ()
    switched: Switched = ()


class Expander:
    """`sites` pairs each hop with the node of the body that makes it. `key` is the operator being traced, if any."""

    def __init__(self, cpp: Framer, reading: Reading, key: str = "", function: Function | None = None) -> None:
        self.result = Expansion()
        self.sites: list[tuple[ir.Node, Hop]] = []
        self._reading = reading
        self._cpp = cpp
        self._subobjects = cpp.subobjects
        self._path = reading.body.path
        self._key = key
        self._launching = LaunchSites(reading, function, cpp.launches, cpp.kernel_names)
        self._around = _Around()
        self._followed: set[ir.Node] = set()  # the names that have their hops already

    def expand(self, root: ir.Node) -> Expansion:
        allows = self._cpp.catalogue.configuration.allows
        pending: list[tuple[ir.Node, _Around]] = [(root, _Around())]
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
        self._around = _Around()
        if self._reading.body.excess:
            is_deep = any(isinstance(node, ir.Unparsed) and node.too_deep for node in self._reading.nodes)
            name = "deeply nested code" if is_deep else "macros"
            self._halt(root, name, Targets([], "budget", self._reading.body.excess))
        return self.result

    def _inside(self, node: ir.Node, around: _Around) -> _Around:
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

    @cached_property
    def _instantiations(self) -> Instantiations:
        return Instantiations(self._reading, self._cpp.dtypes)

    def _launch(self, node: ir.Node, launches: Iterable[Launch]) -> None:
        for each in launches:
            self._add(node, each.token, each.found, each.kind, each.via, each.name, "possible", dtypes=each.dtypes)

    def implied(self, function: Function) -> None:
        """Add what a constructor or a destructor runs unasked, for the bases and fields of its class."""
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
                self._hop(node, token, frame, "protocol", each.confidence, steps, each.condition)
            elif isinstance(each.runs, Selection):
                found = targets(self._reading, each.runs)
                self._add(node, token, found, kind, via + each.via, each.runs.name, each.confidence, each.condition)
            else:
                self._halt(node, f"{each.owner.name}::~{each.owner.last}", each.runs)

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
                self._halt(node, "unparsed code", Targets([], "generated", "this line was not understood"))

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
            self._hop(node, token, self._cpp.class_frame(made.cls), "construct", confidence, via)
        implied = self._subobjects.left_to_default(self._reading, selection, given)
        self._unasked(
            node, token, implied if confidence == "exact" else map(Implied.doubted, implied), "construct", via
        )

    @cached_property
    def _usings(self) -> tuple[ir.Using, ...]:
        return tuple(node for node in self._reading.nodes if isinstance(node, ir.Using))

    def _call(self, call: ir.Call) -> None:
        reading, selection = self._reading, self._reading.select(call)
        if self._cpp.hook and (replaced := self._cpp.hook.call(reading, call, selection, self._key)):
            self._take(call, replaced)
            return
        if call.arguments:
            if kernel := self._launching.kernel_given(call, selection):
                self._indirect(call, kernel, _word(kernel) or _word(call.callee), is_launch=True)
            self._launch(call, self._launching.looked_up(call, selection))
            self._handed_over(call, call.arguments)
        token = _word(call.callee)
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
            self._halt(call, token, Targets([], "dynamic", "the type of the object is not known"))
        elif call.launch:
            self._halt(call, selection.name, Targets([], "dynamic", UNFOLLOWED, targets(reading, selection).candidates))
        elif chosen := list(self._of_alternatives(call, selection)):
            for each in chosen:
                self._add(call, token, targets(reading, each), None, name=each.name, confidence="possible")
        elif not _is_routine(selection) and not self._cpp.dtypes.switches(token):
            self._add(call, token, targets(reading, selection), None, name=selection.name.removeprefix("?::"))

    def _of_alternatives(self, call: ir.Call, selection: Selection) -> Iterator[Selection]:
        """A method of a type that `std::conditional_t` chooses."""
        reading, callee, owner = self._reading, call.callee, selection.receiver
        if isinstance(callee, ir.Name) and dict(reading.where.usings).get(callee.text.rpartition("::")[0]):
            owner = reading.type(callee.text.rpartition("::")[0])
        for of in standard.alternatives(owner) if owner and owner.last == "conditional_t" else ():
            if (found := self._cpp.names.member(of, ir.called_name(call))).functions:
                yield reading.among(found, call.arguments, (), of, False)

    def _indirect(self, call: ir.Call, pointer: ir.Expression, token: str, is_launch: bool) -> None:
        search = Pointers(self._key, None if is_launch else len(call.arguments))
        held = search.held(self._reading, pointer)
        made_by = self._cpp.bodies.made_by  # the functions that one macro makes are much alike, and count as one
        selections = [each.selection for each in held if each.selection]
        named = {use.name if (use := made_by.get(each.functions[0])) else each.name for each in selections}
        if len(named) + sum(each.selection is None for each in held) > MAX_HELD:
            listed = tuple(each.step for each in held)
            self._halt(call, token, Targets([], "dynamic", f"a table of {len(held)} functions", listed))
            return
        for each in held:
            self._held(call, token, each, "launch" if is_launch else "indirect")
        if not held:
            detail = UNFOLLOWED if is_launch else "called through a value"
            self._halt(call, token or "a computed function", Targets([], "dynamic", detail), True)
        elif search.gaps:
            self._halt(call, token, Targets([], "dynamic", "it may hold other functions", tuple(search.gaps)), True)

    def _held(self, node: ir.Node, token: str, held: Held, kind: EdgeKind) -> None:
        if held.selection:
            found = targets(held.reading, held.selection)
            via = (held.step, *self._cpp.origin(held.reading.body, held.node.line, _word(held.node))[1])
            if not any(map(self._cpp.launches.is_kernel, held.selection.functions)):
                self._add(node, token, found, kind, via, held.selection.name, "possible")
            elif held.reading.body is not self._reading.body:  # or else the hop stands where the kernel is named
                self._add(
                    node, token, self._launching.kernels(held.selection), "launch", via, held.selection.name, "possible"
                )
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
                if not any(map(self._cpp.launches.is_kernel, selection.functions)):
                    found = targets(self._reading, selection)
                    self._add(named, named.last, found, "callback", name=selection.name, confidence="possible")
            elif self._is_stored_function(argument):
                held = Pointers(self._key).held(self._reading, argument)
                for each in held if len(held) <= MAX_HELD else ():
                    self._held(argument, _word(argument), each, "callback")

    def _is_stored_function(self, node: ir.Expression) -> bool:
        """A field or a global that holds a function, such as a `std::function` member; or a local that names one."""
        if type(node) is ir.Name and node.local:
            return type(node.local.value) in (ir.Name, ir.Unary) and self._reading.type_of(node) is standard.CALLABLE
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
        condition: str = "",
        dtypes: tuple[str, ...] | None = None,
    ) -> None:
        for callee in found.callees:
            frame = self._cpp.frame(callee.function, callee.this, callee.bindings, self._key_for(callee))
            is_generic = callee.function.template or (callee.this and callee.this.arguments)
            own = self._instantiations.of(node, self._around.switched) if is_generic and dtypes is None else dtypes
            sureness = max(confidence, callee.confidence)
            self._hop(node, token, frame, kind or callee.kind, sureness, via, condition, own or ())
        if found.reason:
            self._halt(node, name or token, found, kind == "launch" and found.reason == "dynamic")

    def _key_for(self, callee: Callee) -> str:
        """The key stays with the object and with the files beside it, so that shared utilities are read only once."""
        this = self._reading.this
        is_own = this and callee.this and callee.this.cls is this.cls
        return self._key if is_own or callee.function.path.rpartition("/")[0] == self._path.rpartition("/")[0] else ""

    def _hop(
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
            hop = Hop(
                target, kind, confidence, self._path, node.line, token, condition, through + via, self._around.catches
            )
            if dtypes or kind == "launch":
                hop = structs.replace(hop, dtypes=dtypes, handed="kernel" if kind == "launch" else "")
            self.result.hops.append(hop)
            self.sites.append((node, hop))

    def _halt(self, node: ir.Node, name: str, found: Targets, through_value: bool = False) -> None:
        if found.reason and self._cpp.catalogue.configuration.allows(self._reading.condition(node)):
            candidates = found.candidates[:MAX_CANDIDATES]
            self.result.halts.append(
                Halt(name, found.reason, self._path, node.line, found.detail, candidates, (), through_value)
            )

    def _take(self, node: ir.Node, expansion: Expansion) -> None:
        self.result.hops += expansion.hops
        self.result.halts += expansion.halts
        self.result.throws += expansion.throws
        self.sites += ((node, hop) for hop in expansion.hops)


def _is_emplacing(method: str, receiver: Type) -> bool:
    return method in standard.EMPLACING and standard.is_standard(receiver)


def _is_routine(selection: Selection) -> bool:
    """A conversion, or a use of the standard library: too common to be worth a stop."""
    is_standard = selection.name.startswith(("std::", "__")) or bool(selection.result and not selection.receiver)
    is_number = bool(selection.constructs and standard.category(selection.constructs))
    return is_standard or is_number or bool(selection.receiver and standard.is_standard(selection.receiver))
