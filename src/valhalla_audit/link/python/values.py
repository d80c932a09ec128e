"""The interpreter's abstract domain: what it knows of a Python object, and of a calling context.

A `Value` stands for one object or kind of object, and `Values` is the set that an expression may evaluate to. An
`Activation` is a body of code with its arguments, and an `Env` a statement in one. All of it is immutable.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set
from operator import itemgetter
from typing import Literal

from msgspec import Struct

from valhalla_audit.link.frames import Native
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.scopes import ProgramPoint
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import StopReason

MAX_VALUES = 64
MAX_TRAIL = 5

Trail = tuple[Step, ...]
"""How a value came to be where it is, starting from the line that last spelt its name."""

Key = str | int | None

_FIRST, _SECOND = itemgetter(0), itemgetter(1)


class Value(Struct, frozen=True, cache_hash=True):
    """The base of all abstract values."""

    def spelling(self) -> str:
        """The name that its definition gives it, if it has one."""
        return ""


class Values(Struct, frozen=True, cache_hash=True):
    """The objects that an expression may give, in a fixed order, each with its trail.

    Nearly all hold one object, and the interpreter spends much of its time here, so that case comes first everywhere.
    """

    flows: tuple[tuple[Value, Trail], ...] = ()

    def __iter__(self) -> Iterator[Value]:
        return map(_FIRST, self.flows)

    def __len__(self) -> int:
        return len(self.flows)

    def __contains__(self, value: object) -> bool:
        return value in map(_FIRST, self.flows)

    def __or__(self, other: Values) -> Values:
        if not other.flows or other is self:
            return self
        return union((self, other)) if self.flows else other

    def has_any(self, kinds: Set[type]) -> bool:
        """Whether any value's type is exactly one of `kinds`. `isinstance` is several times slower on a struct."""
        return not kinds.isdisjoint(map(type, map(_FIRST, self.flows)))

    def has_only(self, kinds: frozenset[type]) -> bool:
        return kinds.issuperset(map(type, map(_FIRST, self.flows)))

    def each(self, step: Callable[[Value], Values]) -> Values:
        """The union of `step` over the values. What follows from a guess is a guess."""
        if len(self.flows) == 1:
            return GUESS if (value := self.flows[0][0]) is GUESSED else step(value)
        return union([GUESS if value is GUESSED else step(value) for value, _ in self.flows])

    def where(self, keep: Callable[[Value], bool]) -> Values:
        if len(self.flows) == 1:
            return self if keep(self.flows[0][0]) else NOTHING
        return Values(tuple([flow for flow in self.flows if keep(flow[0])]))

    def replaced(self, change: Callable[[Value], Value]) -> Values:
        return union([Values(((change(value), trail),)) for value, trail in self.flows])

    def spelt(self, name: str, path: str, line: int) -> Values:
        """These values, with the trail of each one whose own name is `name` restarted at this line."""
        for value, _ in self.flows:
            if value.spelling() == name:
                here = (Step(path, line, f"names {name}"),)
                return Values(tuple([(each, here if each.spelling() == name else trail) for each, trail in self.flows]))
        return self

    def through(self, path: str, line: int, note: str) -> Values:
        """These values, with this line added to every trail that has begun."""
        if not any(map(_SECOND, self.flows)):
            return self
        step = Step(path, line, note)
        return Values(tuple([(value, trail and _extended(trail, step)) for value, trail in self.flows]))

    def constants(self) -> list[str | int] | None:
        """The strings and numbers; None if there are none, or a value is no constant. `Const(None)` is ignored."""
        found = [value.value for value in self if type(value) is Const]
        named = [each for each in found if each is not None]
        return named if named and len(found) == len(self.flows) else None

    def strings(self) -> list[str]:
        return [value.value for value in self if type(value) is Const and isinstance(value.value, str)]


def _extended(trail: Trail, step: Step) -> Trail:
    if (trail[-1].path, trail[-1].line) == (step.path, step.line):
        return (*trail[:-1], step)
    return (trail[0], *trail[1:][2 - MAX_TRAIL :], step)


def one(value: Value, trail: Trail = ()) -> Values:
    return Values(((value, trail),))


def union(several: Iterable[Values]) -> Values:
    """Join sets of values, keeping each value's first trail. Past `MAX_VALUES`, the rest become `ANYTHING`."""
    first, merged = NOTHING, None
    for part in several:
        if part is first or not part.flows:
            continue
        if first is NOTHING:
            first = part
            continue
        if merged is None:
            merged = dict(first.flows)
        for value, trail in part.flows:
            merged.setdefault(value, trail)
    if merged is None or len(merged) == len(first.flows):
        return first
    if len(merged) > MAX_VALUES:
        merged = dict(list(merged.items())[: MAX_VALUES - 1]) | {ANYTHING: ()}
    return Values(tuple(merged.items()))


class Mark(Value, frozen=True):
    """A special value that stands for no particular object. The four that exist are defined below."""

    meaning: str


class Const(Value, frozen=True):
    """A known string, integer or None. True and False are 1 and 0."""

    value: str | int | None


ANYTHING = Mark("an object that is not known")
PLAIN = Mark("a number, string or container of the language's own")
GUESSED = Mark("the values beside this one rest on a hint, or may have changed since")
EXHAUSTED = Mark("an object that lies past the limits of evaluation")

NOTHING = Values()
UNKNOWN = one(ANYTHING)
DATA = one(PLAIN)
GUESS = one(GUESSED)
TOO_DEEP = one(EXHAUSTED)
NONE = one(Const(None))


class Arguments(Struct, frozen=True, cache_hash=True):
    """The abstract arguments of a call.

    `rest` is what any further positional argument may be, and `more` any further keyword.
    """

    positional: tuple[Values, ...] = ()
    keywords: tuple[tuple[str, Values], ...] = ()
    rest: Values = NOTHING
    more: Values = NOTHING

    def at(self, position: int, keyword: str = "") -> Values:
        if position < len(self.positional):
            return self.positional[position]
        return next((values for name, values in self.keywords if name == keyword), self.rest)

    def then(self, later: Arguments) -> Arguments:
        """These arguments followed by `later`, as when a bound method or a partial is called."""
        keywords = self.keywords or later.keywords
        if self.keywords and later.keywords:
            keywords = tuple((dict(self.keywords) | dict(later.keywords)).items())
        if self.rest:
            return Arguments(self.positional, keywords, union((self.rest, *later.positional, later.rest)), self.more)
        return Arguments(self.positional + later.positional, keywords, later.rest, self.more | later.more)

    def changed(self, change: Callable[[Values], Values]) -> Arguments:
        keywords = self.keywords and tuple([(name, change(values)) for name, values in self.keywords])
        rest, more = self.rest, self.more
        return Arguments(
            tuple(map(change, self.positional)),
            keywords,
            change(rest) if rest.flows else rest,
            change(more) if more.flows else more,
        )

    def everything(self) -> Values:
        return union((*self.positional, *(values for _, values in self.keywords), self.rest, self.more))


ANY_ARGUMENTS = Arguments(rest=UNKNOWN, more=UNKNOWN)


def passing(*positional: Values) -> Arguments:
    return Arguments(positional)


class Activation(Struct, frozen=True, cache_hash=True):
    """One run of a body of code: the code, the environment that it closes over, and its arguments.

    `arguments` has an entry for each parameter, or is None when the caller is not known.
    """

    code: Code
    closure: Env | None = None
    arguments: tuple[Values, ...] | None = None

    @staticmethod
    def of(code: Code) -> Activation:
        """The activation of some code with unknown arguments, inside unknown activations of the code round it."""
        return Activation(code, Env(Activation.of(code.parent), code.point) if code.parent and code.point else None)

    def receivers(self) -> Iterator[Value]:
        """The values of the first argument, here and in the enclosing functions."""
        for first in self.arguments[0] if self.arguments else ():
            yield from first.contents() if isinstance(first, Container) else [first]
        if self.closure:
            yield from self.closure.activation.receivers()

    def end(self) -> Env:
        return Env(self, self.code.scope.root.end)


class Env(Struct, frozen=True, cache_hash=True):
    """Where an expression is evaluated: a statement in one activation.

    `extra` has the variables of the comprehensions that are open there, and the names that a test has narrowed.
    """

    activation: Activation
    point: ProgramPoint
    extra: tuple[tuple[str, Values], ...] = ()

    @property
    def code(self) -> Code:
        return self.activation.code

    @property
    def path(self) -> str:
        return self.activation.code.source.path

    def at(self, point: ProgramPoint) -> Env:
        return Env(self.activation, point)


class Module(Value, frozen=True):
    """A module or package of the tree, or without a `source` a bare folder. `stem` is as in `PackageLayout`."""

    name: str
    stem: str
    source: Source | None


class Function(Value, frozen=True):
    code: Code
    closure: Env

    def spelling(self) -> str:
        return self.code.short_name


class Class(Value, frozen=True):
    code: Code
    closure: Env

    @property
    def body(self) -> Activation:
        return Activation(self.code, self.closure)

    @staticmethod
    def of(code: Code) -> Class:
        closure = Activation.of(code).closure
        assert closure
        return Class(code, closure)

    def spelling(self) -> str:
        return self.code.short_name


class Instance(Value, frozen=True):
    """An object of one of the tree's classes.

    `arguments` are its constructor's. Without them it was not seen to be built, and may be of a subclass of `cls`.
    `home` is the global variable that it was made for. A `presumed` one is a template's guess, and may as well be a
    tuple of such instances.
    """

    cls: Class
    arguments: Arguments | None = None
    home: tuple[Source, str] | None = None
    presumed: bool = False

    def is_like(self, other: Value) -> bool:
        return isinstance(other, Instance) and other.cls.code is self.cls.code


class Decorated(Value, frozen=True):
    """A decorated function: the original, and the `wrapper` that its decorators returned."""

    function: Function
    wrapper: Value
    trail: Trail

    def spelling(self) -> str:
        return self.function.spelling()


class Partial(Value, frozen=True):
    """A bound method, or any other callable with its first arguments given."""

    callee: Value
    arguments: Arguments

    def spelling(self) -> str:
        return self.callee.spelling()


class Pending(Value, frozen=True):
    """An attribute whose value comes from a call: that of a property's getter, say."""

    callee: Value
    arguments: Arguments


class Descriptor(Value, frozen=True):
    """What `staticmethod`, `classmethod` or `property` made of `callee`."""

    kind: Literal["static", "class", "property"]
    callee: Values
    setter: Values = NOTHING


class Super(Value, frozen=True):
    """What `super()` returns: a proxy that looks attributes up in the classes that come `after` one."""

    after: Class
    receiver: Value


class Container(Value, frozen=True):
    """A dictionary, or any sequence, set or iterator. A key of None stands for any key or position."""

    entries: tuple[tuple[Key, Values], ...] = ()
    keyed: bool = False

    @staticmethod
    def of(items: Values) -> Container:
        return Container(((None, items),) if items else ())

    @property
    def fixed(self) -> bool:
        return all(key is not None for key, _ in self.entries)

    def contents(self) -> Values:
        return union([values for _, values in self.entries])


class Intrinsic(Value, frozen=True):
    """A method of one of the language's own types, bound to its receiver."""

    receiver: Value
    name: str


class NativeValue(Value, frozen=True):
    """A module, class, function or object that an extension gives to Python."""

    native: Native

    def spelling(self) -> str:
        return self.native.name.rpartition(".")[2]


class Foreign(Value, frozen=True):
    """Something whose code is not in the tree, by its dotted name; `()` in the name marks the result of a call.

    A function that registers operators carries the arguments `given` so far, and as a decorator `is_waiting` for the
    function to register. `origin` says whether it was passed to a function, or is a member of something that was.
    """

    name: str
    reason: StopReason = "external"
    detail: str = ""
    given: Arguments | None = None
    is_waiting: bool = False
    origin: Literal["named", "passed", "member"] = "named"


class Conventional(Value, frozen=True):
    """A method that a class inherits from outside the tree, and that a template says runs the class's own methods.

    An example is `MyFunction.apply`, which runs `MyFunction.forward`.
    """

    cls: Class
    name: str


class SharedLibrary(Value, frozen=True):
    """A shared library opened with ctypes or cffi; with `function`, one of its symbols."""

    mechanism: Literal["ctypes", "cffi"]
    function: str = ""

    def spelling(self) -> str:
        return self.function


class Operator(Value, frozen=True):
    """An operator in a generated namespace. While `key` still has a `{}`, it is a namespace itself.

    `made` is the dotted name of a definition that a schema generates. With `builds` that is a class: calling it runs
    nothing, and returns the operator.
    """

    key: str
    made: str = ""
    builds: bool = False

    def spelling(self) -> str:
        return self.made.rpartition(".")[2] or self.key.rpartition(":")[2]


ATOMS = frozenset({Mark, Const})  # they hold no other value, and name no code
OBJECTS = frozenset({Instance, NativeValue})
TABLES = frozenset({Container})


def nested(value: Value) -> Iterator[Values]:
    """The values that a value holds: its contents, its arguments, or those of the activations that it closes over."""
    if type(value) in ATOMS:
        return
    match value:
        case Function() | Class():
            outer: Env | None = value.closure
            while outer:
                yield from outer.activation.arguments or ()
                outer = outer.activation.closure
        case Instance(arguments=Arguments() as arguments):
            yield arguments.everything()
        case Partial(callee, arguments) | Pending(callee, arguments):
            yield one(callee) | arguments.everything()
        case Decorated(function, wrapper):
            yield one(function) | one(wrapper)
        case Container():
            yield value.contents()
        case Super(receiver=receiver) | Intrinsic(receiver):
            yield one(receiver)
