"""The heap: what code stores in attributes, and adds to containers and registries.

No state is simulated. To read an attribute, the statements that may write it are found and their values joined.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import SETS
from valhalla_audit.facts.python.walk import descendants, dotted, expressions
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.interpreter.containers import Entry, stored
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.scopes import HeapWrite
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    NOTHING,
    TABLES,
    TOO_DEEP,
    UNKNOWN,
    Activation,
    Arguments,
    Class,
    Container,
    Decorated,
    Env,
    Function,
    Instance,
    Module,
    NativeValue,
    Partial,
    Value,
    Values,
    one,
    passing,
    union,
)

MAX_SETUP_CALLS = 48
# Writes to one local container whose values come from other locals. Each may depend on all the others, which makes
# many of them very slow to follow; past this, what they store is not known.
MAX_COMPUTED_FILLS = 8
MAX_CIRCULAR_FILLS = 2  # the same for writes whose values come from that very container, as in `d[k] = d[k] + more`

Store = tuple[HeapWrite, Env]
"""A write, in one run of its function."""


class _Setup:
    """The writes made by `__init__` and the methods that it calls. `ran` are the functions that make any."""

    def __init__(self, stores: list[Store]) -> None:
        self.ran = {env.code for _, env in stores}
        self._stores = stores
        self._places: dict[str | None, list[int]] = defaultdict(list)
        for at, (write, _) in enumerate(stores):
            self._places[write.attribute].append(at)

    def about(self, name: str) -> list[Store]:
        """The writes that may concern an attribute, in order."""
        return [self._stores[at] for at in sorted([*self._places.get(name, ()), *self._places.get(None, ())])]


class Heap(Part):
    @memoised("field", NOTHING, TOO_DEEP)
    def attribute(self, instance: Instance, name: str) -> Values:
        """What the methods of its class store in an attribute of an instance."""
        stores = self._stores(instance, name, lambda write: _sets(write, name))
        found = union(
            [*(self._written(*store) for store in self._latest(stores, name)), *self._set_by_name(instance, name)]
        )
        if not found.has_any(TABLES):
            return found
        return self._filled(found, self._stores(instance, name, lambda write: _fills(write, name)))

    @memoised("field", UNKNOWN, TOO_DEEP)
    def items(self, instance: Instance, key: str) -> Values:
        """The contents of an instance whose class extends a dictionary or a list; with a `key`, those under it."""
        stores = self._stores(
            instance, "self", lambda write: write.kind != "attribute" and isinstance(write.owner, py.Name), key
        )
        return self._filled(one(Container(keyed=True)), stores) if stores else UNKNOWN

    def is_stored(self, cls: Class, name: str) -> bool:
        """Whether a method assigns an attribute of this name to its first parameter."""
        return any(
            dotted(write.owner) == next(iter(code.positions), None)
            for code in self._methods(cls, name)
            for write in code.scope.assignments.get(name, ())
        )

    def of_class(self, found: Values, cls: Class, name: str) -> Values:
        """A class attribute, with what the class's methods and other modules store in it."""
        stores: list[Store] = []
        for code in self._methods(cls, name):
            writes = [write for write in code.scope.writes if _sets(write, name) or _fills(write, name)]
            runs = self.world.registrations.of(code, writes) or [Activation.of(code)] if writes else []
            stores += [(write, Env(run, write.point)) for run in runs for write in writes]
        stores = [store for store in stores if self._is_into(store, lambda each: isinstance(each, Class), name)]
        found |= union([self._written(*store) for store in stores if store[0].kind == "attribute"])
        if not found.has_any(TABLES):
            return found | self.attached(cls, name)
        return self._filled(found, [store for store in stores if store[0].kind != "attribute"])

    @memoised("fact", NOTHING, TOO_DEEP)
    def attached(self, owner: Class | Module | NativeValue | Instance, name: str) -> Values:
        """What the top-level code of any module adds to an object, or to one of its ancestors if it is a class."""
        owners: Sequence[Value] = self.world.classes.ancestors(owner) if isinstance(owner, Class) else [owner]
        tops = [Activation(source.top) for source in self.world.imports.marked(SETS + name)]
        stores = [
            (write, Env(top, write.point)) for top in tops for write in top.code.scope.writes if _sets(write, name)
        ]
        found = [self._written(*store) for store in stores if self._is_into(store, owners.__contains__, name)]
        if any(isinstance(each, NativeValue) for each in owners):
            donors = self.world.classes.donors(name)
            found += [self.world.variables.final(cls.body, name) for cls, extended in donors if extended in owners]
        return union(found)

    def own(self, function: Function, name: str) -> Values:
        """What the scope that defines a function stores in one of its attributes."""
        env = function.closure
        writes = [write for write in env.code.scope.writes if dotted(write.owner) == function.spelling()]
        stores = [(write, env.at(write.point)) for write in writes if _sets(write, name)]
        return union([self._written(*store) for store in stores if self._is_into(store, function.__eq__, name)])

    def set_locally(self, found: Values, expression: py.Attribute, env: Env) -> Values:
        """An attribute's values, with what earlier statements of the same body store under the same spelling."""
        for write in env.activation.code.scope.assignments.get(expression.name, ()):
            if write.point.order >= env.point.order:
                break
            owner = dotted(expression.value)
            if owner and owner == dotted(write.owner) and self.world.guards.reachable(place := env.at(write.point)):
                written = self._written(write, place)
                hides = write.point.block is env.point.block and not written.has_any(TABLES)
                found = written if hides else found | written
        return found

    def filled_local(self, found: Values, name: str, env: Env) -> Values:
        """A variable's containers, with what the same body adds to them."""
        if not found.has_any(TABLES):
            return found
        writes = [write for write in env.code.scope.writes if _fills_variable(write, name)]
        computed = [write for write in writes if env.code.is_function and _reads_locals(write, env.code)]
        if len(computed) <= MAX_COMPUTED_FILLS:
            computed = [write for write in writes if env.code.is_function and name in _names_read(write)]
            computed = computed if len(computed) > MAX_CIRCULAR_FILLS else []
        if computed:
            found = found.replaced(_with_unknown_items)
            writes = [write for write in writes if write not in computed]
        return self._filled(found, [(write, env.at(write.point)) for write in writes])

    def filled_global(self, found: Values, source: Source, name: str) -> Values:
        """A global's containers, with what its module's statements and functions add to them."""
        if not found.has_any(TABLES):
            return found
        stores: list[Store] = []
        for code in source.top.functions_spelling(name):
            writes = [write for write in code.scope.writes if _fills_variable(write, name)]
            if writes and name not in code.positions and (name not in code.scope.binders or name in code.scope.globals):
                runs = self.world.registrations.of(code, writes) or [Activation.of(code)]
                stores += [(write, Env(run, write.point)) for run in runs for write in writes]
        return self._filled(self.filled_local(found, name, Activation(source.top).end()), stores)

    def _set_by_name(self, instance: Instance, name: str) -> Iterator[Values]:
        """The values stored by calls like `self.setter("name", value)`, where a template lists the setter."""
        setters = self.world.rules.setters
        for code in self._methods(instance.cls, name) if setters else ():
            for point in code.scope.points if any(map(code.spells, setters)) else ():
                match point.statement:
                    case py.Evaluate(py.Call(py.Attribute(py.Name(owner), setter), [key, value, *_]), line):
                        is_named = isinstance(key.value, py.Constant) and key.value.value == name
                        if is_named and setter in setters and code.positions.get(owner) == 0:
                            stored = self.value(value.value, Env(Activation.of(code), point))
                            yield stored.through(code.source.path, line, f"stored in {owner}.{name}")

    def _stores(self, instance: Instance, word: str, wanted: Callable[[HeapWrite], bool], key: str = "") -> list[Store]:
        """The wanted writes to an instance: those of its construction in order, then those of any later call."""
        setup = self._setup(instance)
        stores = [store for store in setup.about(word) if wanted(store[0])]
        for code in self._methods(instance.cls, word):
            writes = [write for write in code.scope.writes if wanted(write)]
            if writes and not (code in setup.ran and code.short_name.startswith("_")):
                runs = self.world.registrations.of(code, writes, instance, key)
                runs = runs or self._later_runs(code, instance, bool(stores))
                stores += [(write, Env(run, write.point)) for run in runs for write in writes]
        return [store for store in stores if self._is_into(store, instance.is_like, word)]

    def _later_runs(self, code: Code, instance: Instance, is_set: bool) -> list[Activation]:
        """A call of a method, or of a function inside one, of which only the receiver is known."""
        assert code.parent and code.point
        if not code.parent.is_class:
            return [Activation(code, Env(run, code.point)) for run in self._later_runs(code.parent, instance, is_set)]
        ancestors = [each for each in self.world.classes.ancestors(instance.cls) if isinstance(each, Class)]
        owner = next((each for each in ancestors if each.code is code.parent), None)
        if owner is None or code.decorated_with("classmethod") or code.decorated_with("staticmethod"):
            return []
        if code.short_name == "__init__" and is_set:
            return []
        method = Function(code, Env(owner.body, code.point))
        return [self.world.calls.activation(method, passing(one(instance)).then(ANY_ARGUMENTS))]

    def _methods(self, cls: Class, word: str) -> Iterator[Code]:
        for ancestor in self.world.classes.ancestors(cls):
            if isinstance(ancestor, Class):
                yield from ancestor.code.functions_spelling(word)

    @memoised("step", _Setup([]))
    def _setup(self, instance: Instance) -> _Setup:
        found: list[Store] = []
        seen: set[Activation] = set()

        def follow(callees: Values, arguments: Arguments) -> None:
            for run in self.world.calls.activations(callees, arguments):
                if run not in seen and len(seen) < MAX_SETUP_CALLS and any(map(instance.is_like, run.receivers())):
                    seen.add(run)
                    storing = defaultdict(list)
                    for write in run.code.scope.writes:
                        storing[write.point].append(write)
                    for env in self.world.guards.live(run):
                        match env.point.statement:
                            case py.Evaluate(py.Call() as call) | py.Leave("return", py.Call() as call):
                                if callees := self._on_instance(call, env).where(_is_python):
                                    follow(callees, self.world.evaluation.arguments(call, env))
                        found.extend((write, env) for write in storing.get(env.point, ()))

        follow(self.world.cython.initialisers(instance), instance.arguments or ANY_ARGUMENTS)
        follow(self.world.attributes.special(one(instance), "__init__"), instance.arguments or ANY_ARGUMENTS)
        return _Setup(found)

    def _on_instance(self, call: py.Call, env: Env) -> Values:
        """The callees of a call that may hand on the instance under construction, as its receiver or first argument."""
        first = next(iter(env.code.positions), "")
        match call:
            case py.Call(py.Attribute(py.Name(owner), name)) if owner == first:
                return self.world.attributes.special(self.world.variables.read(owner, env), name)
            case py.Call(py.Attribute(py.Call(py.Name("super")))):
                return self.value(call.function, env)
            case py.Call(arguments=[py.Argument(py.Name(given)), *_]) if given == first:
                return self.value(call.function, env)
        return NOTHING

    def _latest(self, stores: list[Store], name: str) -> list[Store]:
        """The writes, less those that an `__init__` is sure to overwrite, as a subclass's does with its base's."""
        for at, (write, env) in reversed(list(enumerate(stores))):
            nodes = descendants(expressions(write.point.statement) if write.point.statement else [])
            is_sure = at and env.code.short_name == "__init__" and write.point.block.parent is None
            if is_sure and not any(type(node) is py.Attribute and node.name == name for node in nodes):
                return [store for store in stores[:at] if store[1].code.short_name != "__init__"] + stores[at:]
        return stores

    def _is_into(self, store: Store, is_owner: Callable[[Value], bool], name: str) -> bool:
        write, env = store
        owner = write.owner
        if write.kind != "attribute" and isinstance(owner, py.Attribute):
            owner = owner.value
        if write.kind == "attribute" and write.key and name not in self.value(write.key, env).strings():
            return False
        return self.world.guards.reachable(env) and any(map(is_owner, self.value(owner, env)))

    @memoised("step", NOTHING, TOO_DEEP)
    def _written(self, write: HeapWrite, env: Env) -> Values:
        found = self.world.variables.assigned(write.value, env) if write.assigned else self.value(write.value, env)
        holder = (write.assigned and dotted(write.value)) or dotted(write.owner) or "an object"
        return found.through(env.path, write.line, f"stored in {holder}")

    def _filled(self, found: Values, stores: Iterable[Store]) -> Values:
        stores = list(stores)

        def added(keyed: bool) -> Iterator[Entry]:
            for write, env in stores:
                values = self._written(write, env)
                if write.kind == "items":
                    entries = self.world.containers.entries(values, keyed)
                    yield from entries if keyed else [(None, item) for _, item in entries]
                elif write.kind == "item":
                    yield from stored(self.value(write.key, env) if write.key and keyed else UNKNOWN, values)

        def fill(value: Value) -> Value:
            if not isinstance(value, Container):
                return value
            is_moved = not value.keyed and any(write.kind == "order" for write, _ in stores)
            own = [(None if is_moved else key, values) for key, values in value.entries]
            return Container(tuple(dict.fromkeys((*own, *added(value.keyed)))), value.keyed)

        return found.replaced(fill) if stores else found


def _reads_locals(write: HeapWrite, code: Code) -> bool:
    """Whether what is stored comes from a variable that an assignment in the same body binds."""
    points = (point for name in _names_read(write) for point in code.scope.binders.get(name, ()))
    return any(isinstance(point.statement, py.Assign) for point in points)


@lru_cache(maxsize=2**12)
def _names_read(write: HeapWrite) -> frozenset[str]:
    statement = write.point.statement
    value = statement.value if write.assigned and isinstance(statement, py.Assign | py.Augment) else write.value
    return frozenset(node.name for node in descendants(value) if isinstance(node, py.Name))


def _with_unknown_items(value: Value) -> Value:
    return Container((*value.entries, (None, UNKNOWN)), value.keyed) if isinstance(value, Container) else value


def _is_python(callee: Value) -> bool:
    return isinstance(callee, Function | Partial | Decorated)


def _sets(write: HeapWrite, name: str) -> bool:
    """Whether a write may set the attribute; `setattr` with a computed name may set any."""
    return write.kind == "attribute" and (type(write.key) is not py.Constant or write.key.value == name)


def _fills(write: HeapWrite, name: str) -> bool:
    return write.kind != "attribute" and type(write.owner) is py.Attribute and write.owner.name == name


def _fills_variable(write: HeapWrite, name: str) -> bool:
    return write.kind != "attribute" and type(write.owner) is py.Name and write.owner.name == name
