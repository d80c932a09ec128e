"""Expand a Python frame: turn each of its call sites into edges, with the lines that prove them, or into a stop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import head
from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import Memo, memoised
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge, FrameStop, Natives
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.consulting import Consulting
from valhalla_audit.link.python.entries import Entries
from valhalla_audit.link.python.frames import ClassFrame, CodeFrame
from valhalla_audit.link.python.identity import Identities
from valhalla_audit.link.python.interpreter.calls import MAX_CALLEES, Invocation
from valhalla_audit.link.python.interpreter.core import Interpreter
from valhalla_audit.link.python.mentions import Mentions
from valhalla_audit.link.python.operators import Operators
from valhalla_audit.link.python.protocols import calls_back
from valhalla_audit.link.python.sites import PythonSite, Sites
from valhalla_audit.link.python.stops import Stops, outside_name
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    GUESSED,
    NOTHING,
    Activation,
    Arguments,
    Class,
    Conventional,
    Decorated,
    Foreign,
    Function,
    Instance,
    Intrinsic,
    Mark,
    NativeValue,
    Operator,
    Partial,
    SharedLibrary,
    Trail,
    Value,
    Values,
    one,
    passing,
    union,
)
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import EdgeKind
from valhalla_audit.templates.plan import Plan

_MAX_EXPANSIONS = 15_000  # kept at once
_NEW = "builtins.object.__new__"


class Tracer(Interpreter):
    """The interpreter, with all that turns its values into frames and edges."""

    def __init__(self, index: Index, plan: Plan, natives: Natives, operators: Operators) -> None:
        super().__init__(index, plan, natives, operators)
        self.identities = Identities()
        self.entries = Entries(self, self)
        self.mentions = Mentions(self)
        self.sites = Sites(self)
        self.stops = Stops(self)
        self.consulting = Consulting(self, self.sites)
        self._expansions = _Expansions(self, index.memo(max_work=_MAX_EXPANSIONS))

    def expand(self, frame: CodeFrame | ClassFrame) -> Expansion:
        return self._expansions.of(frame)


class _Expansions(Struct, frozen=True):
    """The memo of expansions.

    It is apart from the interpreter's, so that a query past a limit costs one call site and not its whole function.
    """

    world: Tracer
    memo: Memo

    @memoised("fact", Expansion())
    def of(self, frame: CodeFrame | ClassFrame) -> Expansion:
        return PythonExpander(self.world, frame).expansion()


class PythonExpander:
    """Builds the `Expansion` of one frame."""

    def __init__(self, world: Tracer, frame: CodeFrame | ClassFrame) -> None:
        self._world = world
        self._frame = frame
        self._path = frame.symbol.path
        self._edges: dict[tuple[Frame, int], FrameEdge] = {}
        self._stops: list[FrameStop] = []

    def expansion(self) -> Expansion:
        frame = self._frame
        if isinstance(frame, ClassFrame):
            self._class(frame)
        else:
            if frame.wrapper:
                self._add(PythonSite(frame.wrapper, ANY_ARGUMENTS, *head(frame.activation.code.decorators[0])))
            for site in self._world.sites.of(frame.activation):
                self._add(site)
            for site in self._world.sites.returned(frame.activation) if frame.is_entry else ():
                for function, trail in site.callees.flows:
                    for each in self._world.entries.frames(one(function)):
                        self._edge(site, each, "callback", trail)
        return Expansion(list(self._edges.values()), list(dict.fromkeys(self._stops)))

    def _class(self, frame: ClassFrame) -> None:
        """Add the edges of a class's frame: its constructors, `__call__`, and what a template says that it runs."""
        attributes, instance, cls = self._world.attributes, frame.instance, frame.instance.cls
        site = PythonSite(
            attributes.special(one(instance), "__call__"), ANY_ARGUMENTS, cls.spelling(), frame.symbol.line
        )
        if frame.called:
            for key in self._world.framework.operator_keys(instance):
                trail = () if key == site.token else (*frame.origin, *_spelling(cls.code, key))
                self._cross(site, self._world.operators.enter(key), "registry", trail)
            self._conventions(site, instance, "__call__")
            self._add(site)
        if frame.through:
            self._conventions(site, cls, frame.through)
        if frame.built and self._path.endswith(".pxd"):
            detail = "the module that defines this class is not in the tree"
            self._stops.append(FrameStop(cls.spelling(), "external", self._path, site.line, detail))
        if frame.built:
            given = instance.arguments or ANY_ARGUMENTS
            new = attributes.get(one(cls), "__new__").where(lambda each: not isinstance(each, Foreign | Mark))
            self._add(replace(site, callees=attributes.of_metaclass(cls, "__call__"), arguments=given))
            self._add(replace(site, callees=new, arguments=passing(one(cls)).then(given)))
            for each in self._world.cython.initialisers(instance):
                self._add(replace(site, callees=one(each), arguments=given))
            for name in ("__init__", "__post_init__"):
                self._add(replace(site, callees=attributes.special(one(instance), name), arguments=given))
            self._conventions(replace(site, confidence="possible"), instance, "__init__")

    def _add(self, site: PythonSite) -> None:
        """Add the edges and stops of one call site."""
        world, receivers = self._world, site.receivers
        if not site.callees.flows:
            self._stops += world.stops.at(site, self._path, [ANYTHING]) if site.kind == "call" else ()
            return
        if receivers.flows:
            site = replace(site, receivers=NOTHING)
        callees = site.callees.where(lambda each: not world.framework.is_identity(each))
        reached = [
            (callee, trail, list(world.calls.invocations(one(callee, trail), site.arguments)))
            for callee, trail in callees.flows
        ]
        choices = dict.fromkeys(_choice(each) for _, _, invocations in reached for each in invocations)
        # A table of native functions costs no contexts, and is how Python picks one for each element type.
        if len(choices) > MAX_CALLEES and sum(map(_is_costly, choices)) > MAX_CALLEES:
            codes = [each for each in choices if isinstance(each, Code)]
            self._stops.append(world.stops.among_many(site, self._path, codes))
            return
        if len(choices) > 1:
            site = replace(site, confidence="possible")
        unfollowed = [each for flow in reached for each in self._callee(site, *flow)]
        if unfollowed:
            self._stops += (self._witnessed(site, each) for each in world.stops.at(site, self._path, unfollowed))
        if receivers:
            self._dispatch(site, receivers)
        else:
            self._abstract(site, [each for _, _, invocations in reached for each in invocations])

    def _witnessed(self, site: PythonSite, stop: FrameStop) -> FrameStop:
        """Give an external stop the steps from the token on its line to its name, where the two differ."""
        if stop.reason != "external" or stop.name.replace("::", ".").rpartition(".")[2] == site.token:
            return stop
        outside = (flow for flow in site.callees.flows if type(flow[0]) in (Foreign, Operator))
        trails = (trail for callee, trail in outside if outside_name(callee) == stop.name)
        return replace(stop, token=site.token, via=tuple(dict.fromkeys(reversed(next(trails, ())))))

    def _dispatch(self, site: PythonSite, receivers: Values) -> None:
        """Add what else a method call may run: methods that a framework's convention calls, and overrides."""
        for receiver in receivers:
            if (type(receiver) is Instance or type(receiver) is Class) and site.token != "__init__":
                self._conventions(replace(site, arguments=ANY_ARGUMENTS), receiver, site.token)
            if type(receiver) is Instance and not receiver.arguments:
                self._overrides(site, receiver)

    def _abstract(self, site: PythonSite, invocations: list[Invocation]) -> None:
        """Add a stop where an abstract method runs implicitly, as `__call__` does: its override is not known."""
        for invocation in invocations:
            for receiver in invocation.arguments.at(0) if _is_abstract(invocation.callee) else ():
                if isinstance(receiver, Instance) and not receiver.arguments:
                    self._stops.append(self._world.stops.overridden(site, self._path, receiver.cls.code))

    def _callee(self, site: PythonSite, callee: Value, trail: Trail, invocations: list[Invocation]) -> list[Value]:
        """Add the edges of one callee. Returns the values that it runs which have no frame, and so need a stop."""
        world = self._world
        inner, arguments = _unbound(callee, site.arguments)
        if type(inner) is Instance:
            if trail and (keys := world.framework.operator_keys(inner)):
                origin = () if keys == [inner.cls.spelling()] else trail[:1]
                self._edge(site, ClassFrame(world, replace(inner, home=None), False, True, origin), "protocol", trail)
                return []
            if self._conventions(replace(site, arguments=arguments), inner, "__call__", trail):
                # The convention's edge carries the arguments; `__call__` is then the same from every call.
                invocations = list(world.calls.invocations(one(inner, trail), ANY_ARGUMENTS))
                invocations = [each for each in invocations if each.callee is not ANYTHING]  # it is the framework's
        elif type(inner) is Decorated:
            for run in world.calls.wrapped(inner, arguments):
                self._edge(site, self._run(run), site.kind, trail)
        return [each.callee for each in invocations if not self._invocation(site, each)]

    def _invocation(self, site: PythonSite, invocation: Invocation) -> bool:
        """Add the edges of one invocation. Returns whether its callee is accounted for, and so needs no stop."""
        world, callee, trail = self._world, invocation.callee, invocation.trail
        kind = "protocol" if invocation.implicit else site.kind
        targets: Sequence[Frame | FrameEdge | FrameStop] = ()
        match None if type(callee) is Foreign or type(callee) is Mark else callee:
            case Function() as function:
                self._edge(site, self._run(world.calls.activation(function, invocation.arguments)), kind, trail)
                return True
            case Class() as cls:
                instance = Instance(cls, world.contexts.for_instance(cls, invocation.arguments))
                self._edge(
                    site, ClassFrame(world, world.contexts.coarse_instance(instance), called=False), "construct", trail
                )
                return True
            case NativeValue(native):
                given = invocation.arguments
                native = native if given.rest or given.keywords else native.taking(len(given.positional))
                targets, kind = native.enter(site.stores), "construct" if native.kind == "class" else kind
                for key in world.framework.wrapped_by(native.name):
                    self._cross(replace(site, confidence="possible"), world.operators.enter(key), "generated", trail)
            case Operator(builds=True):
                return True
            case Operator() as operator:
                targets, kind = world.framework.entered(operator), "generated"
            case Conventional(cls, name):
                shown = (*trail, Step(cls.code.source.path, cls.code.symbol.line, f"defines {cls.spelling()}"))
                return self._conventions(replace(site, arguments=ANY_ARGUMENTS), cls, name, shown)
            case SharedLibrary(_, name):
                targets = world.natives.c_function(name)
        self._cross(site, targets, kind, trail)
        if type(callee) is Foreign and callee.name == _NEW:
            self._initialise(site, invocation.arguments.at(0))
        is_registering = type(callee) is Foreign and (callee.given or callee.name in world.library.tables)
        if site.kind == "call" and _may_call_back(callee) and not is_registering:
            self._callbacks(site, callee, invocation.arguments)
        return bool(targets) or callee is GUESSED or isinstance(callee, Intrinsic | NativeValue)

    def _initialise(self, site: PythonSite, classes: Values) -> None:
        """Cython runs `__cinit__` even for an object that `__new__` alone makes."""
        for made in (Instance(each, ANY_ARGUMENTS) for each in classes if type(each) is Class):
            for each in self._world.cython.initialisers(made):
                self._add(replace(site, callees=one(each), arguments=ANY_ARGUMENTS, kind="protocol"))

    def _conventions(self, site: PythonSite, receiver: Instance | Class, called: str, trail: Trail = ()) -> bool:
        """Add edges to the methods that a framework runs when `called` is called. Returns whether a rule applied."""
        found = self._world.framework.conventional(receiver, called)
        for methods, proof, turn in found:
            shown = union([one(method, (*proof, *trail)) for method in methods])
            if isinstance(receiver, Instance) and not receiver.arguments and any(map(_is_abstract, methods)):
                self._stops.append(self._world.stops.overridden(site, self._path, receiver.cls.code))
            else:
                self._add(replace(site, callees=shown, kind="protocol", turn=turn))
        return bool(found)

    def _callbacks(self, site: PythonSite, callee: Value, arguments: Arguments) -> None:
        """Add possible edges to the functions that are passed to a callee whose code is not followed."""
        handed = arguments.everything().where(lambda each: type(each) in (Function, Decorated, Partial))
        given = ANY_ARGUMENTS
        if type(callee) is Foreign and self._world.devices.is_wrapper(callee):
            handed |= arguments.at(0).where(lambda each: type(each) is Instance)
        if type(callee) is Foreign and callee.name == "builtins.map":
            handed = arguments.at(0).where(lambda each: not isinstance(each, Mark))
            given = self._world.standard.mapped(arguments)
        if handed:
            self._add(replace(site, callees=handed, arguments=given, kind="callback", confidence="possible"))

    def _overrides(self, site: PythonSite, receiver: Instance) -> None:
        """For a receiver of any subclass, the overrides of an abstract method are edges. Others are a stop."""
        world, cls = self._world, receiver.cls
        methods = world.attributes.special(one(receiver), site.token).where(lambda each: isinstance(each, Partial))
        subclasses = world.classes.overriding(cls, site.token) if methods else []
        is_abstract = any(map(_is_abstract, methods))
        if not is_abstract or not 0 < len(subclasses) <= MAX_CALLEES:
            if subclasses or is_abstract:
                overrides = [
                    code for subclass in subclasses for code in subclass.code.children if code.short_name == site.token
                ]
                self._stops.append(world.stops.overridden(site, self._path, cls.code, overrides))
            return
        for subclass in subclasses:
            override = world.attributes.special(one(Instance(subclass)), site.token)
            self._add(replace(site, callees=override, kind="virtual", confidence="possible"))

    def _cross(
        self, site: PythonSite, targets: Sequence[Frame | FrameEdge | FrameStop], kind: EdgeKind, trail: Trail
    ) -> None:
        """Edges to frames that another resolver made."""
        for target in targets:
            if isinstance(target, FrameStop):
                self._stops.append(target if target.path else replace(target, path=self._path, line=site.line))
            elif isinstance(target, FrameEdge):
                shown = replace(site, confidence="possible") if target.confidence == "possible" else site
                self._edge(shown, target.target, kind, (*reversed(target.via), *trail))
            else:
                self._edge(site if len(targets) == 1 else replace(site, confidence="possible"), target, kind, trail)

    def _run(self, run: Activation) -> CodeFrame:
        return CodeFrame(self._world, self._world.consulting.for_frame(run))

    def _edge(self, site: PythonSite, target: Frame, kind: EdgeKind, trail: Trail) -> None:
        is_named = target.symbol.name.rpartition(".")[2] == site.token
        steps = [step for step in reversed(trail) if not is_named and (step.path, step.line) != (self._path, site.line)]
        via = tuple(dict.fromkeys(steps))
        edge = FrameEdge(target, kind, site.confidence, self._path, site.line, site.token, via=via, turn=site.turn)
        if type(target) is CodeFrame and target.traits.compiled_for and not self._frame.traits.compiled_for:
            edge = replace(edge, kind="launch", handed="kernel") if kind in ("call", "callback") else edge
        self._edges.setdefault((target, site.line), edge)


def _unbound(callee: Value, arguments: Arguments) -> tuple[Value, Arguments]:
    if type(callee) is Partial:
        return _unbound(callee.callee, callee.arguments.then(arguments))
    return callee, arguments


def _is_abstract(method: Value) -> bool:
    while type(method) is Partial:
        method = method.callee
    return type(method) is Function and method.code.is_abstract


def _choice(invocation: Invocation) -> object:
    """What makes two invocations different for a reader: their code, or for `__call__` the receiver's class."""
    callee = invocation.callee
    for receiver in invocation.arguments.at(0) if invocation.implicit and not invocation.decorated else ():
        if isinstance(receiver, Instance):
            return receiver.cls.code
    return invocation.decorated or (callee.code if type(callee) is Function or type(callee) is Class else callee)


def _is_costly(choice: object) -> bool:
    return choice is not GUESSED and not isinstance(choice, SharedLibrary | NativeValue)


def _may_call_back(callee: Value) -> bool:
    if isinstance(callee, Foreign):
        return calls_back(callee.name)
    return callee.name == "sort" if isinstance(callee, Intrinsic) else callee is not GUESSED


def _spelling(cls: Code, key: str) -> Iterator[Step]:
    """The lines of a class's constructor that pass the key as a string."""
    for method in cls.functions_spelling(key):
        for node, _ in method.nodes() if method.short_name == "__init__" else ():
            match node:
                case (
                    py.Call(arguments=[py.Argument(py.Constant(spelt)), *_])
                    | py.Call(arguments=[_, py.Argument(py.Constant(spelt)), *_])
                ) if spelt == key:
                    yield Step(cls.source.path, node.line, f"names the operator {key}")
