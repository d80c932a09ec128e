"""What a template says of a framework's Python: its operators, generated namespaces and call conventions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple, cast

from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.frames import Frame, FrameStop
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    GUESS,
    NOTHING,
    UNKNOWN,
    Activation,
    Arguments,
    Class,
    Container,
    Conventional,
    Decorated,
    Foreign,
    Function,
    Instance,
    Module,
    NativeValue,
    Operator,
    Partial,
    Trail,
    Value,
    Values,
    one,
    union,
)
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.templates.python import Namespace, OperatorClass

_NAMED = frozenset({Function, Class, Decorated, NativeValue, Foreign, Module})


class ConventionalRun(NamedTuple):
    """Methods that a framework runs by convention, as calling a layer runs its `forward`.

    `proof` is a line of the base class that shows it.
    """

    methods: Values
    proof: Trail
    turn: Literal["", "forward", "backward"]


class Framework(Part):
    def generated(self, owner: Value, name: str) -> Operator | None:
        """The operator, or nested namespace of them, that an attribute of a generated namespace is."""
        declares = self.world.operators.declares
        if isinstance(owner, Operator):
            key = owner.key.replace("{}", name, 1)
            return Operator(key) if key != owner.key else None
        for dotted in (f"{each}.{name}" for each in self.generating(owner)):
            if made := self.world.operators.generated(dotted):
                return Operator(made.key, dotted, made.is_class)
        for namespace in self.namespaces(owner):
            key = namespace.key.replace("{}", namespace.renames.get(name, name), 1)
            if name not in namespace.others and ("{}" in key or declares(key, namespace.where)):
                return Operator(key)
        return None

    def generating(self, owner: Value) -> list[str]:
        """The names under which schemas add to a module, or to a class or one of its bases."""
        names, meant = self.world.operators.generating, owner.cls if isinstance(owner, Instance) else owner
        if isinstance(meant, Class):
            return [each for each in names if self._extends(meant, (each,))]
        return [meant.name] if isinstance(meant, Foreign | Module) and meant.name in names else []

    def entered(self, operator: Operator) -> Sequence[Frame | FrameStop]:
        """What a call of an operator runs first."""
        made = self.world.operators.generated(operator.made) if operator.made else None
        return [made.frame] if made else self.world.operators.enter(operator.key)

    def namespaces(self, owner: Value) -> list[Namespace]:
        """The generated namespaces that an object is."""
        meant = owner.cls if isinstance(owner, Instance) else owner
        return [each for each in self.world.rules.namespace if self._is_one_of(meant, each.owner)]

    def renames(self, name: str) -> bool:
        return any(name in namespace.renames for namespace in self.world.rules.namespace)

    def wrapped_by(self, binding: str) -> Iterator[str]:
        """The keys of the operators that a hand-written binding of this dotted name runs through generated code."""
        owner, _, name = binding.rpartition(".")
        for namespace in self.world.rules.namespace:
            if name in namespace.wrapped and self._is_one_of(Foreign(owner), namespace.owner):
                yield namespace.key.replace("{}", name, 1)

    def is_identity(self, callee: Value) -> bool:
        """Whether a template says that the callee's result stands for its first argument, as a cache's does."""
        return self._is_one_of(callee, self.world.rules.identity)

    def forwarded(self, callee: Value) -> int | None:
        """The position of the argument that the result of a call stands for."""
        forwards = self.world.rules.forwards
        return next((forwards[name] for name in forwards if self._is_one_of(callee, (name,))), None)

    def result(self, callee: Value, arguments: Arguments) -> Values | None:
        """What a call gives, where a template says so."""
        if self.is_identity(callee):
            return arguments.at(0)
        world = self.world
        if (position := self.forwarded(callee)) is not None:
            return arguments.at(position)
        if type(callee) is Foreign:
            if world.devices.is_wrapper(callee):
                return world.devices.wrapped(callee, arguments)
            return self._loaded_by(callee, arguments) or world.library.result(callee, arguments)
        if type(callee) is Conventional:
            methods = union(
                [each.methods for each in self.conventional(callee.cls, callee.name) if each.turn != "backward"]
            )
            return world.calls.result(methods, ANY_ARGUMENTS) or UNKNOWN
        if type(callee) is Partial:
            return self._loaded(callee) or None
        if type(callee) is not Instance:
            return None
        if (rule := self._operator_class(callee.cls)) and (keys := self.operator_keys(callee)):
            is_known = rule.returns and not any(map(Patterns(rule.returns_other, GLOB).matches, keys))
            return self._presumed(rule.returns) if is_known else UNKNOWN
        methods = union([each.methods for each in self.conventional(callee, "__call__") if each.turn != "backward"])
        return self.world.calls.result(methods, arguments) if methods else None

    def _loaded_by(self, callee: Foreign, arguments: Arguments) -> Values:
        """The module that a builder compiles on first use."""
        names = arguments.at(0, "name").strings() if callee.name in self.world.loaders else ()
        return union([one(NativeValue(module)) for name in names if (module := self.world.natives.module(name))])

    def _loaded(self, method: Partial) -> Values:
        name, receivers = method.spelling(), method.arguments.at(0) if self.world.loaders else ()
        owners = (each.cls.code.name for each in receivers if type(each) is Instance)
        return union([one(NativeValue(each)) for owner in owners for each in self.world.natives.loaded(owner, name)])

    def variable(self, function: Code, name: str) -> Values:
        """What a hint says of a parameter or a local; nothing when there is none."""
        if not (hints := [hint for hint in self.world.rules.hint if name in hint.variables]):
            return NOTHING
        return union([self._presumed(each.type) for each in hints if function.name in Patterns(each.functions, GLOB)])

    def parameter(self, run: Activation, name: str) -> Values:
        """What a hint says of a parameter, or a convention of the first after the receiver."""
        if hinted := self.variable(run.code, name):
            return hinted
        for convention in self.world.rules.convention if run.code.positions[name] == 1 else ():
            if convention.takes and run.code.short_name in convention.runs:
                receivers = self.world.variables.parameter(run.code.function.parameters[0].name, run)
                if any(isinstance(each, Instance) and self._extends(each.cls, convention.base) for each in receivers):
                    return self._presumed(convention.takes)
        return UNKNOWN

    def native_result(self, name: str) -> Values:
        hints = (hint for hint in self.world.rules.hint if Patterns(hint.results, GLOB).matches(name))
        return union([self._guessed(hint.type) for hint in hints])

    @memoised("fact", UNKNOWN)
    def schema_result(self, key: str) -> Values:
        """What an operator returns, by its schema.

        Where overloads give an object or a tuple of them, a subscript most likely takes an item of the tuple.
        """
        spelled = [each for each in self.world.operators.results(key) if each != "()"]
        found = union([self._of_schema_type(each) for each in spelled]) or UNKNOWN
        if any(isinstance(each, Container) for each in found):
            return found.replaced(_as_presumed)
        return found

    def _of_schema_type(self, spelled: str) -> Values:
        """The value for a schema's type, such as `Tensor`, `Tensor[]` or `(Tensor values, Tensor indices)`."""
        if spelled.startswith("("):
            items = map(self._of_schema_type, spelled[1:-1].split(","))
            return one(Container(tuple(enumerate(items))))
        kind = next(iter(spelled.split()), "")
        if kind.endswith("[]"):
            return one(Container.of(self._of_schema_type(kind[:-2])))
        name = self.world.rules.types.get(kind)
        return self._guessed(name) if name else UNKNOWN

    @memoised("fact", ())
    def operator_keys(self, instance: Instance) -> Sequence[str]:
        """The registered operators that calling an instance runs."""
        rule = self._operator_class(instance.cls)
        if rule is None:
            return []
        named = self.world.attributes.get(one(instance), rule.key_attribute).strings() if rule.key_attribute else []
        return [key for key in named or [instance.cls.code.short_name] if self.world.operators.declares(key, {})]

    def operator_classes(self) -> list[Class]:
        """Every subclass of an operator base that a module defines at its top."""
        bases = [
            each for rule in self.world.rules.operator for base in rule.base for each in self.world.imports.named(base)
        ]
        found = {
            subclass
            for base in dict.fromkeys(bases)
            if isinstance(base, Class)
            for subclass in self.world.classes.subclasses(base)
        }
        return sorted(found, key=lambda cls: cls.code.symbol)

    def conventional(self, receiver: Instance | Class, called: str) -> list[ConventionalRun]:
        """The methods that a framework runs by convention when the attribute `called` of the receiver is called."""
        found: list[ConventionalRun] = []
        for convention in self.world.rules.convention:
            instance = receiver if type(receiver) is Instance else Instance(cast("Class", receiver))
            if convention.call == called and self._extends(instance.cls, convention.base):
                special, shown = (
                    partial(self.world.attributes.special, one(instance)),
                    partial(self._shown, convention.base),
                )
                backward = [
                    ConventionalRun(special(name), shown(name), "backward")
                    for name in convention.gradient
                    if special(name)
                ]
                found += [
                    ConventionalRun(special(name), shown(name), "forward" if backward else "")
                    for name in convention.runs
                ]
                found += backward
        return found

    @memoised("fact", ())
    def _shown(self, bases: tuple[str, ...], name: str) -> Trail:
        classes = [each for base in bases for each in self.world.imports.named(base) if isinstance(each, Class)]
        for method in (each for cls in classes for each in cls.code.functions_spelling(f".{name}")):
            for node, _ in method.nodes():
                match node:
                    case py.Call(py.Attribute(_, called, line)) if called == name:
                        return (Step(method.source.path, line, f"{method.name} calls {name}"),)
        return ()

    def _operator_class(self, cls: Class) -> OperatorClass | None:
        return next((rule for rule in self.world.rules.operator if self._extends(cls, rule.base)), None)

    @memoised("fact", False)
    def _extends(self, cls: Class, bases: tuple[str, ...]) -> bool:
        return any(self._is_one_of(each, bases) for each in self.world.classes.ancestors(cls))

    def _is_one_of(self, value: Value, names: tuple[str, ...]) -> bool:
        if not names or type(value) not in _NAMED or not (own := _dotted(value)):
            return False
        return any(own in self._spellings(name) for name in _by_last(names).get(_last(own), ()))

    def _spellings(self, name: str) -> Iterator[str]:
        """A template's name for something, then the names that its definitions have."""
        yield name
        yield from map(_dotted, self.world.imports.named(name))

    def _presumed(self, class_name: str) -> Values:
        return self._guessed(class_name).replaced(_as_presumed)

    def _guessed(self, class_name: str) -> Values:
        return self.world.annotations.instances(self.world.imports.named(class_name)) | GUESS


def _as_presumed(value: Value) -> Value:
    return replace(value, presumed=True) if isinstance(value, Instance) else value


def _dotted(value: Value) -> str:
    if type(value) is Foreign or type(value) is Module:
        return value.name
    if type(value) is Function or type(value) is Class:
        return value.code.name
    if type(value) is Decorated:
        return value.function.code.name
    return value.native.name if type(value) is NativeValue else ""


@cache
def _by_last(names: tuple[str, ...]) -> dict[str, list[str]]:
    return {last: [name for name in names if _last(name) == last] for last in map(_last, names)}


def _last(name: str) -> str:
    return name.rpartition(".")[2]
