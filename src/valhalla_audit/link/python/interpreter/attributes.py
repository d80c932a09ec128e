"""Attribute lookup: through the class and its ancestors, descriptors, the instance, and `__getattr__`."""

from __future__ import annotations

import builtins
from collections.abc import Sequence

from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.frames import Native, frames_among
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.scopes import STAR
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    DATA,
    EXHAUSTED,
    GUESS,
    GUESSED,
    NONE,
    NOTHING,
    OBJECTS,
    PLAIN,
    TOO_DEEP,
    UNKNOWN,
    Arguments,
    Class,
    Const,
    Container,
    Conventional,
    Decorated,
    Descriptor,
    Env,
    Foreign,
    Function,
    Instance,
    Intrinsic,
    Module,
    NativeValue,
    Operator,
    Partial,
    Pending,
    SharedLibrary,
    Super,
    Value,
    Values,
    one,
    passing,
    union,
)
from valhalla_audit.model.anchors import Step

_MAX_FOREIGN_PARTS = 8
_OF_PLAIN = frozenset(name for kind in (str, bytes, int, float, list, dict, set) for name in dir(kind))
_OF_TUPLE = frozenset({"__getitem__", "__setitem__", "__iter__", "__len__", "__bool__", "__contains__"})
_OF_OBJECT = frozenset(dir(object))
_PENDING = frozenset({Pending})
_METHODS = frozenset({Function, Decorated, Descriptor, NativeValue, Operator})


class Attributes(Part):
    def get(self, owners: Values, name: str) -> Values:
        """The values of an attribute, once any getter has run."""
        if owners == UNKNOWN:
            return UNKNOWN
        if name == "__call__" and (functions := owners.where(_is_function)):
            return functions | self.get(owners.where(lambda each: not _is_function(each)), name)
        if name == "__class__":
            return self.class_of(owners)
        found = owners.each(lambda owner: self.look(owner, name))
        if not found.has_any(_PENDING):
            return found
        return union(
            [
                self.world.calls.result(one(each.callee), each.arguments)
                if isinstance(each, Pending)
                else one(each, trail)
                for each, trail in found.flows
            ]
        )

    def class_of(self, owners: Values) -> Values:
        """The class of each object. It keeps the object's trail, since the same lines prove both."""
        return union(
            [
                one(cls, trail)
                for owner, trail in owners.flows
                for cls in (GUESS if owner is GUESSED else self.look(owner, "__class__"))
            ]
        )

    @memoised("fact", NOTHING, TOO_DEEP)
    def look(self, owner: Value, name: str) -> Values:
        """The values of an attribute; one that a getter gives is `Pending`."""
        match owner:
            case Module():
                return self.world.imports.attribute(owner, name)
            case Instance():
                return self._of_instance(owner, name)
            case Class():
                return self._of_class(owner, name)
            case Super():
                return self._of_super(owner, name)
            case NativeValue(native):
                found = self._of_native(native, name, native.kind == "instance") or self._added(owner, name)
                return found or one(self.unbound(native, name))
            case Foreign():
                return self.world.imports.copied(owner, name) or one(self._of_foreign(owner, name))
            case SharedLibrary(mechanism, ""):
                return one(SharedLibrary(mechanism, name))
            case Operator(key, made) if made:
                is_chained = name in self.world.rules.chained and not owner.builds
                return one(Operator(key, made, True)) if is_chained else UNKNOWN
            case Operator():
                method = self.world.library.attribute(owner, name)
                return one(method or self.world.framework.generated(owner, name) or owner)
            case Decorated(function, wrapper):
                is_own = name in ("__name__", "__wrapped__")
                return one(function) if name == "__wrapped__" else self.look(function if is_own else wrapper, name)
            case Function(code) if name in ("fn", "run") and self.world.devices.backend(code):
                return one(owner)
            case Function(code):
                return (
                    one(Const(code.short_name)) if name == "__name__" else self.world.heap.own(owner, name) or UNKNOWN
                )
            case Const(None):
                return NOTHING
            case Const() | Container() if name in _OF_PLAIN or name in ("popleft", "move_to_end"):
                return one(Intrinsic(owner, name))
            case Descriptor():
                return owner.callee if name in ("fget", "__func__") else one(Intrinsic(owner, name))
        if owner is PLAIN and name in _OF_PLAIN:
            return one(Intrinsic(owner, name))
        return TOO_DEEP if owner is EXHAUSTED else UNKNOWN

    def computed(self, owner: Value, name: str) -> Values:
        """As `look`, but sparing the work for an attribute that is plainly stored on the instance."""
        if type(owner) is Instance and self._is_plainly_stored(owner.cls, name):
            return UNKNOWN
        return self.look(owner, name)

    @memoised("fact", False)
    def _is_plainly_stored(self, cls: Class, name: str) -> bool:
        return not self.member(self.world.classes.ancestors(cls), name) and self.world.heap.is_stored(cls, name)

    def special(self, owners: Values, name: str) -> Values:
        """A special method, which the language looks for on an object's class alone; nothing when there is none."""

        def method(owner: Value) -> Values:
            if isinstance(owner, Instance) and not (owner.presumed and name in _OF_TUPLE):
                return self._bind(self.member(self.world.classes.ancestors(owner.cls), name), owner, owner.cls)
            is_object = isinstance(owner, NativeValue) and owner.native.kind == "instance"
            return (
                self._of_native(owner.native, name, True) if is_object and isinstance(owner, NativeValue) else NOTHING
            )

        if not owners.has_any(OBJECTS):
            return NOTHING
        if name in _OF_TUPLE and ANYTHING in owners:
            return NOTHING  # beside an unknown object, which is most likely a container, the others are seldom real
        found = union([method(owner) for owner in owners]).where(lambda each: each not in NONE)
        alone = all(isinstance(each, Instance | NativeValue) or each in NONE for each in owners)
        return found | GUESS if found and not alone else found

    def of_metaclass(self, cls: Class, name: str) -> Values:
        meta = self.world.classes.metaclass(cls)
        return self._bind(self.member(self.world.classes.ancestors(meta), name), cls, meta) if meta else NOTHING

    def setters(self, owner: Value, name: str) -> Values:
        """What runs when an attribute is assigned, ready for the value as its one argument."""
        if isinstance(owner, NativeValue):
            bound = owner.native.attribute(name)
            return one(NativeValue(bound)) if bound and bound.kind == "property" else NOTHING
        if not isinstance(owner, Instance):
            return NOTHING
        found = self.special(one(owner), "__setattr__").replaced(lambda each: Partial(each, passing(UNKNOWN)))
        for member in self.member(self.world.classes.ancestors(owner.cls), name):
            if isinstance(member, Descriptor):
                found |= _given(member.setter, owner)
            elif isinstance(member, NativeValue) and member.native.kind == "property":
                found |= one(member)
            elif isinstance(member, Instance):
                found |= _given(self.special(one(member), "__set__"), owner)
        return found

    def member(self, ancestors: Sequence[Value], name: str) -> Values:
        """What the first of the ancestors that has a name stores under it; a guess if an unknown base comes earlier."""
        doubt = NOTHING
        for ancestor in ancestors:
            if type(ancestor) is Class:
                binders = ancestor.code.scope.binders
                if name not in binders and STAR not in binders:
                    continue
                found = self.world.variables.final(ancestor.body, name)
            elif isinstance(ancestor, NativeValue):
                found = self._of_native(ancestor.native, name, False)
            else:
                found, doubt = NOTHING, GUESS
            if found:
                return found | doubt
        return NOTHING

    def unbound(self, native: Native, name: str) -> Value:
        """The value for a member that no binding gives a native object: a generated operator, or else a `Foreign`."""
        if name in _OF_OBJECT:
            return Foreign(f"builtins.object.{name}")
        owner = NativeValue(native)
        return self.world.framework.generated(owner, name) or Foreign(
            f"{native.name}.{name}", "dynamic", f"no binding of this name was found in {native.name}"
        )

    def _of_instance(self, instance: Instance, name: str) -> Values:
        if name == "__class__":
            return one(instance.cls)
        ancestors = self.world.classes.ancestors(instance.cls)
        shared = self.member(ancestors, name)
        if name in (fields := self.world.classes.fields(instance.cls)):
            given = (instance.arguments or ANY_ARGUMENTS).at(fields.index(name), name)
            default = shared if not given or ANYTHING in given else NOTHING
            found = given | default | self.world.heap.attribute(instance, name)
            return _changeable(self._annotated(found, ancestors, name) or UNKNOWN)
        bound = self._bind(shared, instance, instance.cls)
        if shared.has_any(_METHODS):
            return bound
        found = self.world.heap.attribute(instance, name) | bound
        if instance.home:
            found |= self.world.heap.attached(instance, name)
        if not found or all(isinstance(each, Const) for each in found):
            found |= self._bind(self.world.heap.attached(instance.cls, name), instance, instance.cls)
        found = self._annotated(found, ancestors, name)
        if found:
            return _changeable(found)
        if name == "__dict__":
            return UNKNOWN
        if operator := self.world.framework.generated(instance, name):
            return one(operator)
        if name not in _OF_OBJECT and (hook := self.special(one(instance), "__getattr__")):
            return hook.replaced(lambda each: each if each is GUESSED else Pending(each, passing(one(Const(name)))))
        return self._inherited(ancestors, name, instance)

    def _of_class(self, cls: Class, name: str) -> Values:
        if name == "__name__":
            return one(Const(cls.code.short_name))
        ancestors = self.world.classes.ancestors(cls)
        found = self.member(ancestors, name)
        if all(isinstance(each, Const | Container) for each in found):
            found = self.world.heap.of_class(found, cls, name)
        if found:
            return _changeable(self._bind(found, None, cls))
        return self.of_metaclass(cls, name) or self._inherited(ancestors, name, cls)

    def _of_super(self, proxy: Super, name: str) -> Values:
        receiver = proxy.receiver
        cls = receiver.cls if isinstance(receiver, Instance) else receiver
        if not isinstance(cls, Class) or not self.world.classes.inherits(cls, proxy.after):
            cls = proxy.after
        ancestors = self.world.classes.ancestors(cls)
        start = next(
            (at for at, each in enumerate(ancestors) if isinstance(each, Class) and each.code is proxy.after.code), 0
        )
        later = ancestors[start + 1 :]
        unbound = name == "__new__" or (isinstance(receiver, Class) and receiver.code is cls.code)
        found = self._bind(self.member(later, name), None if unbound else receiver, cls)
        return found or self._inherited(later, name, receiver)

    def _of_native(self, native: Native, name: str, on_instance: bool) -> Values:
        member = native.attribute(name)
        framework = self.world.framework
        if (member is None or framework.renames(name)) and (operator := framework.generated(NativeValue(native), name)):
            bindings = [each.symbol for each in frames_among(member.enter() if member else ())]
            return one(operator, tuple(Step(each.path, each.line, f"binds {name}") for each in bindings[:1]))
        if member is None:
            return NOTHING
        if member.kind == "property" and on_instance:
            return one(Pending(NativeValue(member), Arguments()))
        return one(NativeValue(member))

    def _added(self, owner: NativeValue, name: str) -> Values:
        """What the tree's Python has added to a native class or module."""
        if owner.native.kind != "instance":
            return self._bind(self.world.heap.attached(owner, name), None, owner)
        classes = [each for each in self.world.imports.named(owner.native.name) if isinstance(each, NativeValue)]
        if name == "__class__":
            return union([one(cls) for cls in classes])
        return union([self._bind(self.world.heap.attached(cls, name), owner, cls) for cls in classes])

    def _of_foreign(self, owner: Foreign, name: str) -> Value:
        if owner.given and (method := self.world.library.attribute(owner, name)):
            return method
        if found := self.world.framework.generated(owner, name) or self.world.standard.library(owner, name):
            return found
        # Code that inspects types in a loop would otherwise make ever more names: `list.__origin__.__args__`.
        if owner.name.count(".") >= _MAX_FOREIGN_PARTS or (owner.name.endswith("__") and name.startswith("__")):
            return ANYTHING
        module, _, builtin = owner.name.partition(".")
        if module == "builtins" and hasattr(builtins, builtin) and not hasattr(getattr(builtins, builtin), name):
            return ANYTHING  # the code is for another of the values that reach it
        member = Foreign(f"{owner.name}.{name}", owner.reason, owner.detail)
        return member if owner.origin == "named" else replace(member, origin="member")

    def _inherited(self, ancestors: Sequence[Value], name: str, receiver: Value) -> Values:
        """An attribute that the tree's Python does not define: it can only be that of a base from elsewhere."""
        if name == "__new__":
            return one(Foreign("builtins.object.__new__"))
        if isinstance(receiver, Class) and self.world.framework.conventional(receiver, name):
            return one(Conventional(receiver, name))
        for ancestor in ancestors:
            if isinstance(ancestor, Foreign):
                if isinstance(receiver, Instance) and name in ("get", "pop", "values", "items"):
                    return self.get(self.world.heap.items(receiver, ""), name)
                return one(self._of_foreign(replace(ancestor, origin="member"), name))
        if name in _OF_OBJECT and ANYTHING not in ancestors:
            return one(Foreign(f"builtins.object.{name}"))
        return UNKNOWN

    def _annotated(self, found: Values, ancestors: Sequence[Value], name: str) -> Values:
        """An attribute's values, with what is unknown of them taken from a declaration `name: Type` in the class."""
        if not found or ANYTHING in found:
            for cls in ancestors:
                for point in cls.code.scope.declarations.get(name, ()) if type(cls) is Class else ():
                    match point.statement:
                        case py.Assign([py.Name(declared)], annotation=hint) if declared == name and hint:
                            assert isinstance(cls, Class)
                            return self.world.annotations.refine(found or UNKNOWN, hint, Env(cls.body, point))
        return found

    def _bind(self, members: Values, receiver: Value | None, cls: Value) -> Values:
        """What a class's members become when read through an instance, or with no receiver through the class."""
        found = []
        for member, trail in members.flows:
            bound = one(member, trail)
            match member:
                case Function() if receiver:
                    bound = one(Partial(member, passing(one(receiver))), trail)
                case Descriptor("static", callee):
                    bound = callee
                case Descriptor("class", callee):
                    bound = _given(callee, cls)
                case Descriptor("property", callee) if receiver:
                    bound = callee.replaced(lambda each: Pending(each, passing(one(receiver))))
                case Instance() | Decorated(wrapper=Instance()):
                    descriptor = member.wrapper if isinstance(member, Decorated) else member
                    if getter := self.special(one(descriptor), "__get__"):
                        arguments = passing(one(receiver) if receiver else NONE, one(cls))
                        bound = getter.replaced(lambda each: Pending(each, arguments))  # noqa: B023
                case Decorated() if receiver:
                    bound = _given(bound, receiver)
                case NativeValue(native) if native.kind == "property" and receiver:
                    bound = one(Pending(member, Arguments()), trail)
            found.append(bound)
        return union(found)


def _is_function(value: Value) -> bool:
    return isinstance(value, Function | Decorated | Partial | Operator)


def _given(callees: Values, first: Value) -> Values:
    return callees.replaced(lambda each: each if each is GUESSED else Partial(each, passing(one(first))))


def _changeable(found: Values) -> Values:
    """Code that is never seen may change an attribute, so one that only holds constants must decide no branch."""
    return found | DATA if all(isinstance(each, Const) for each in found) else found
