"""Python's frames, and the hops that lead from a site to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import head
from valhalla_audit.link.frames import Expansion, Frame, Halt, Hop
from valhalla_audit.link.python.calls import MAX_CALLEES, Invocation
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.sites import Site
from valhalla_audit.link.python.stops import candidates
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    GUESS,
    GUESSED,
    Activation,
    Arguments,
    Class,
    Decorated,
    Foreign,
    Function,
    Instance,
    Intrinsic,
    Library,
    NativeValue,
    Operator,
    Partial,
    Trail,
    Value,
    Values,
    one,
    passing,
)
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind, Symbol

if TYPE_CHECKING:
    from valhalla_audit.link.python.interpreter import Interpreter

_CALLS_BACK = frozenset(f"builtins.{name}" for name in ("filter", "iter", "map", "max", "min", "sorted")) | {
    "functools.reduce",
    "functools.cmp_to_key",
}
_ONLY_INSPECTS = ("builtins.", "copy.", "functools.", "inspect.", "logging.", "types.", "typing.", "warnings.")


class CodeFrame(Struct, frozen=True, cache_hash=True):
    """A run of a function or of a module's body. As an entry, a decorated function also leads to its `wrapper`."""

    world: Interpreter
    activation: Activation
    wrapper: Values | None = None

    @property
    def symbol(self) -> Symbol:
        return self.activation.code.symbol

    def expand(self) -> Expansion:
        return self.world.expansion(self)

    def fill(self, hops: Hops) -> None:
        code = self.activation.code
        if self.wrapper:
            hops.add(Site(self.wrapper, ANY_ARGUMENTS, *head(code.decorators[0])))
        for site in self.world.sites.of(self.activation):
            hops.add(site)


class ClassFrame(Struct, frozen=True, cache_hash=True):
    """The node at a class's line: an instance that is being built, or `called` with some arguments, or both."""

    world: Interpreter
    instance: Instance
    builds: bool = True
    called: Arguments | None = None
    origin: Trail = ()

    @property
    def symbol(self) -> Symbol:
        return self.instance.cls.code.symbol

    def expand(self) -> Expansion:
        return self.world.expansion(self)

    def fill(self, hops: Hops) -> None:
        world, instance, cls = self.world, self.instance, self.instance.cls
        site = Site(one(instance), self.called or ANY_ARGUMENTS, cls.code.short_name, cls.code.symbol.line)
        if self.called:
            for key in world.framework.operator_keys(instance):
                via = () if key == site.token else (*self.origin, *_spelling(cls.code, key))
                hops.native(site, world.operators.enter(key), "registry", "exact", via)
            hops.conventions(site, instance, "__call__", "exact")
            hops.add(replace(site, callees=world.attributes.special(one(instance), "__call__")))
        if self.builds:
            given = instance.arguments or ANY_ARGUMENTS
            hops.add(replace(site, callees=world.attributes.of_metaclass(cls, "__call__"), arguments=given))
            new = world.attributes.get(one(cls), "__new__").where(lambda each: not isinstance(each, Foreign))
            hops.add(
                replace(
                    site, callees=new.where(lambda each: each is not ANYTHING), arguments=passing(one(cls)).then(given)
                )
            )
            for name in ("__init__", "__post_init__"):
                hops.add(replace(site, callees=world.attributes.special(one(instance), name), arguments=given))


class Hops:
    """Collects the expansion of one frame."""

    def __init__(self, world: Interpreter, path: str) -> None:
        self._world = world
        self._path = path
        self._hops: dict[tuple[Frame, int], Hop] = {}
        self._halts: dict[Halt, None] = {}

    def expansion(self) -> Expansion:
        return Expansion(list(self._hops.values()), list(self._halts))

    def add(self, site: Site) -> None:
        world = self._world
        callees = site.callees.where(lambda each: not world.framework.is_identity(each))
        if not site.callees and site.kind == "call":
            self._stop(site, ANYTHING)
        if not callees:
            return
        invocations = list(world.calls.invocations(callees, site.arguments))
        choices = {_identity(each) for each in invocations}
        if len(choices - {GUESSED}) > MAX_CALLEES:
            codes = [
                each.code
                for each in (_unbound(callee, site.arguments)[0] for callee in callees)
                if isinstance(each, Function | Class)
            ]
            self._too_many(site, len(choices), codes)
            return
        confidence: Confidence = "exact" if len(choices) == 1 else "possible"
        for callee, trail in callees.flows:
            self._callee(site, callee, trail, confidence)

    def conventions(
        self, site: Site, receiver: Instance | Class, called: str, confidence: Confidence, trail: Trail = ()
    ) -> None:
        for methods, proof in self._world.framework.conventional(receiver, called):
            shown = Values(tuple([(method, (*proof, *trail)) for method in methods]))
            self.add(replace(site, callees=shown if confidence == "exact" else shown | GUESS, kind="protocol"))

    def native(
        self, site: Site, targets: Sequence[Frame | Halt], kind: EdgeKind, confidence: Confidence, trail: Trail
    ) -> None:
        """Hops to frames that another resolver made."""
        for target in targets:
            if isinstance(target, Halt):
                self._halts[target if target.path else replace(target, path=self._path, line=site.line)] = None
            else:
                self._hop(site, target, kind, confidence if len(targets) == 1 else "possible", trail)

    def _callee(self, site: Site, callee: Value, trail: Trail, confidence: Confidence) -> None:
        world = self._world
        inner, arguments = _unbound(callee, site.arguments)
        if isinstance(inner, Instance):
            if trail and (keys := world.framework.operator_keys(inner)):
                origin = () if keys == [inner.cls.code.short_name] else trail[:1]
                frame = ClassFrame(world, replace(inner, home=None), False, ANY_ARGUMENTS, origin)
                self._hop(site, frame, "protocol", confidence, trail)
                return
            if world.framework.conventional(inner, "__call__"):
                self.conventions(replace(site, arguments=arguments), inner, "__call__", confidence, trail)
                site = replace(site, arguments=ANY_ARGUMENTS)
        elif isinstance(inner, Decorated):
            for run in world.calls.wrapped(inner, arguments):
                self._hop(site, self._frame(run), site.kind, confidence, trail)
        for receiver in callee.arguments.at(0) if isinstance(callee, Partial) else ():
            if isinstance(receiver, Instance | Class) and inner.spelling() == site.token:
                self.conventions(replace(site, arguments=ANY_ARGUMENTS), receiver, site.token, confidence)
            if isinstance(receiver, Instance) and not receiver.arguments and isinstance(inner, Function):
                self._overrides(site, inner.code, receiver.cls)
        for invocation in world.calls.invocations(one(callee, trail), site.arguments):
            self._invocation(site, invocation, confidence)

    def _invocation(self, site: Site, invocation: Invocation, confidence: Confidence) -> None:
        world, callee, trail = self._world, invocation.callee, invocation.trail
        kind = "protocol" if invocation.implicit else site.kind
        match callee:
            case Function():
                self._hop(
                    site, self._frame(world.calls.activation(callee, invocation.arguments)), kind, confidence, trail
                )
                return
            case Class():
                instance = Instance(callee, world.contexts.for_instance(callee, invocation.arguments))
                self._hop(site, ClassFrame(world, instance), "construct", confidence, trail)
                return
            case NativeValue(native) if targets := native.enter(site.stores):
                self.native(site, targets, "construct" if native.kind == "class" else kind, confidence, trail)
            case Operator(key) if targets := world.operators.enter(key):
                self.native(site, targets, "generated", confidence, trail)
            case Library(_, name) if targets := world.natives.c_function(name):
                self.native(site, targets, kind, confidence, trail)
            case Operator(name) | Library(_, name):
                self._stop(site, Foreign(name, detail="nothing in the tree provides it"))
            case Intrinsic() | NativeValue():
                pass
            case _ if callee is not GUESSED:
                self._stop(site, callee)
        if site.kind == "call" and _may_call_back(callee):
            self._callbacks(site, callee, invocation.arguments)

    def _callbacks(self, site: Site, callee: Value, arguments: Arguments) -> None:
        handed = arguments.everything().where(lambda each: isinstance(each, Function | Decorated | Partial))
        given = ANY_ARGUMENTS
        if callee == Foreign("builtins.map"):
            handed, given = arguments.at(0), self._world.standard.mapped(arguments)
            handed = handed.where(lambda each: each is not ANYTHING)
        self.add(replace(site, callees=handed and handed | GUESS, arguments=given, kind="callback"))

    def _overrides(self, site: Site, method: Code, cls: Class) -> None:
        """A receiver that may be of any heir runs that heir's version of an abstract method."""
        if method.short_name != site.token or site.kind != "call" or not method.is_abstract:
            return
        heirs = self._world.classes.overriding(cls, site.token)
        if heirs is None or len(heirs) > MAX_CALLEES:
            detail = f"the heirs of {cls.code.name} override it"
            others = self._world.stops.methods_named(site.token)
            self._halts[Halt(site.written, "dynamic", self._path, site.line, detail, others)] = None
            return
        for heir in heirs:
            override = self._world.attributes.special(one(Instance(heir)), site.token)
            self.add(replace(site, callees=override | GUESS, kind="virtual"))

    def _frame(self, run: Activation) -> CodeFrame:
        return CodeFrame(self._world, self._world.contexts.for_frame(run))

    def _hop(self, site: Site, target: Frame, kind: EdgeKind, confidence: Confidence, trail: Trail) -> None:
        steps = [step for step in reversed(trail) if (step.path, step.line) != (self._path, site.line)]
        via = () if target.symbol.name.rpartition(".")[2] == site.token else tuple(dict.fromkeys(steps))
        if site.token:
            self._hops.setdefault(
                (target, site.line), Hop(target, kind, confidence, self._path, site.line, site.token, via=via)
            )

    def _stop(self, site: Site, callee: Value) -> None:
        if halt := self._world.stops.at(site, self._path, callee):
            self._halts[halt] = None

    def _too_many(self, site: Site, count: int, codes: list[Code]) -> None:
        detail = f"one of {count} or more callees, chosen at run time"
        self._halts[Halt(site.written or site.token, "ambiguous", self._path, site.line, detail, candidates(codes))] = (
            None
        )


def _unbound(callee: Value, arguments: Arguments) -> tuple[Value, Arguments]:
    if isinstance(callee, Partial):
        return _unbound(callee.callee, callee.arguments.then(arguments))
    return callee, arguments


def _identity(invocation: Invocation) -> object:
    """What makes two invocations different choices for a reader: their code, or for `__call__` the receiver's class."""
    callee = invocation.callee
    if invocation.implicit and (
        classes := [each.cls.code for each in invocation.arguments.at(0) if isinstance(each, Instance)]
    ):
        return classes[0]
    return callee.code if isinstance(callee, Function | Class) else callee


def _may_call_back(callee: Value) -> bool:
    if isinstance(callee, Foreign):
        return callee.name in _CALLS_BACK or not callee.name.startswith(_ONLY_INSPECTS)
    return callee is not GUESSED and not (isinstance(callee, Intrinsic) and callee.name != "sort")


def _spelling(cls: Code, key: str) -> Iterator[Step]:
    """The lines of a class's constructor that pass the key as a string."""
    for method in cls.functions_spelling(key):
        for node, _ in method.nodes() if method.short_name == "__init__" else ():
            if isinstance(node, py.Call) and any(
                isinstance(each.value, py.Constant) and each.value.value == key for each in node.arguments
            ):
                yield Step(cls.source.path, node.line, f"names the operator {key}")
