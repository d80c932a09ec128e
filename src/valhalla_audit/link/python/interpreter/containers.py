"""Lists, dictionaries and iterators: what goes into them, and what comes out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from valhalla_audit.facts.python import schema as py
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    DATA,
    EXHAUSTED,
    GUESS,
    GUESSED,
    NONE,
    NOTHING,
    TOO_DEEP,
    UNKNOWN,
    Arguments,
    Class,
    Const,
    Container,
    Decorated,
    Env,
    Foreign,
    Function,
    Instance,
    Key,
    NativeValue,
    Partial,
    SharedLibrary,
    Value,
    Values,
    one,
    passing,
    union,
)

Entry = tuple[Key, Values]


class Containers(Part):
    def built(self, expression: py.Display | py.Dictionary | py.Comprehension, env: Env) -> Values:
        """The container that a literal or a comprehension makes."""
        entries: list[Entry] = []
        match expression:
            case py.Display(items=items):
                for item in items:
                    spread = isinstance(item, py.Starred)
                    values = self.value(item.value if isinstance(item, py.Starred) else item, env)
                    entries += self.entries(values) if spread else [(0, values or UNKNOWN)]
                return one(_sequence(entries))
            case py.Dictionary(pairs):
                for key, item in pairs:
                    values = self.value(item, env)
                    entries += stored(self.value(key, env), values) if key else self.entries(values, keyed=True)
                return one(Container(tuple(entries), keyed=True))
        for clause in expression.clauses:
            env = self.opened(clause, env)
        return one(Container(((None, self.value(expression.element, env) or UNKNOWN),), expression.key is not None))

    def opened(self, clause: py.Clause, env: Env) -> Env:
        """The environment inside one clause of a comprehension."""
        parts = self.unpacked(clause.target, self.iterated(self.value(clause.source, env)))
        bound = [(leaf.name, values) for leaf, values in parts if isinstance(leaf, py.Name)]
        return Env(env.activation, env.point, (*env.extra, *bound))

    def unpacked(self, pattern: py.Expression, values: Values) -> Iterator[tuple[py.Expression, Values]]:
        """Each leaf of an assignment's target, with what it receives."""
        if not isinstance(pattern, py.Display):
            yield pattern, values
            return
        starred = False
        for at, part in enumerate(pattern.items):
            if isinstance(part, py.Starred):
                starred = True
                yield from self.unpacked(part.value, one(Container.of(self.iterated(values))))
            else:
                index = one(Const(at - len(pattern.items) if starred else at))
                listed = values.where(lambda each: isinstance(each, Container) and not each.keyed)
                others = values.where(lambda each: not isinstance(each, Container) or each.keyed)
                yield from self.unpacked(part, self.item(listed, index) | self.iterated(others))

    def item(self, owners: Values, index: Values) -> Values:
        """The values of `owner[index]`."""
        keys = index.constants()

        def pick(owner: Value) -> Values:
            match owner:
                case Container(entries):
                    if keys is None or not (owner.keyed or all(isinstance(key, int) for key in keys)):
                        return owner.contents()
                    wanted = [key + len(entries) if isinstance(key, int) and key < 0 else key for key in keys]
                    if wanted != keys and not owner.fixed:
                        return union([values for key, values in entries if key is None]) | UNKNOWN
                    return union([values for key, values in entries if key is None or key in wanted])
                case Instance(presumed=True):
                    return one(owner)
                case Instance() | NativeValue():
                    methods = self.world.attributes.special(one(owner), "__getitem__")
                    if methods:
                        return self.world.calls.result(methods, passing(index))
                    return (
                        self.item(self.world.heap.items(owner, _only(index)), index)
                        if isinstance(owner, Instance)
                        else UNKNOWN
                    )
                case SharedLibrary(mechanism, ""):
                    return union([one(SharedLibrary(mechanism, name)) for name in index.strings()]) or UNKNOWN
                case Class():
                    return one(owner)
                case Function() | Decorated() | Partial():
                    # Only a wrapper gives a function items, and those that do are launchers: `kernel[grid](...)`.
                    inner = owner.function if isinstance(owner, Decorated) else owner
                    is_kernel = isinstance(inner, Function) and self.world.devices.backend(inner.code)
                    return one(inner, dict(owners.flows)[owner]) | (NOTHING if is_kernel and inner is owner else GUESS)
                case Foreign(name) if name.startswith(("typing.", "collections.abc.", "builtins.")):
                    return one(owner)
            return _inside(owner)

        return owners.each(pick)

    def sliced(self, owners: Values, bounds: list[py.Expression]) -> Values:
        def cut(owner: Value) -> Values:
            match owner, bounds:
                case Container(entries), [py.Constant(int(start)), py.Constant(None)]:
                    return one(
                        _sequence([(key, item) for key, item in entries if not isinstance(key, int) or key >= start])
                    )
                case Container(), _:
                    return one(Container.of(owner.contents()))
            return self.item(one(owner), DATA)

        return owners.each(cut)

    def iterated(self, iterables: Values) -> Values:
        """What a loop over the values gives."""

        def elements(iterable: Value) -> Values:
            if isinstance(iterable, Container):
                return _keys(iterable) if iterable.keyed else iterable.contents()
            if not isinstance(iterable, Instance | NativeValue):
                return _inside(iterable)
            special, result = self.world.attributes.special, self.world.calls.result
            if not (start := special(one(iterable), "__iter__")):
                return self.item(one(iterable), DATA)
            iterators = result(start, Arguments())
            plain = iterators.where(lambda each: not isinstance(each, Instance | NativeValue))
            return self.iterated(plain) | result(special(iterators, "__next__"), Arguments()) or UNKNOWN

        return iterables.each(elements)

    def entered(self, managers: Values) -> Values:
        """What `with` binds. A generator here has been through `contextmanager`, so it is what that yields."""

        def enter(manager: Value) -> Values:
            if isinstance(manager, Container):
                return manager.contents()
            special = self.world.attributes.special
            if methods := special(one(manager), "__enter__") or special(one(manager), "__aenter__"):
                return self.world.calls.result(methods, Arguments())
            return one(manager) if isinstance(manager, Foreign) else UNKNOWN

        return managers.each(enter)

    def entries(self, values: Values, keyed: bool = False) -> list[Entry]:
        """The entries that the values add to another container, as with `extend` or `update`."""
        match list(values):
            case [Container() as table] if table.keyed == keyed:
                return list(table.entries)
        if keyed:
            return [entry for each in values for entry in self._pairs(each)]
        tables = [each for each in values if isinstance(each, Container) and not each.keyed]
        others = self.iterated(values.where(lambda each: each not in tables))
        return [(None, each) for each in (*(item for table in tables for _, item in table.entries), others) if each]

    def spread(self, values: Values, keyed: bool) -> Arguments:
        """The arguments that `*values` or `**values` gives."""
        tables = [each for each in values if isinstance(each, Container) and each.keyed == keyed]
        loose = UNKNOWN if any(each not in (*tables, GUESSED, *NONE) for each in values) else NOTHING
        # Of several containers, one may lack an argument that another gives.
        doubt = loose or (GUESS if len(values) > 1 else NOTHING)
        given: dict[Key, Values] = {}
        for key, item in (entry for table in tables for entry in table.entries):
            given[key] = given.get(key, doubt) | item
        loose |= given.pop(None, NOTHING)
        if keyed:
            return Arguments(keywords=tuple([(str(key), item) for key, item in given.items()]), more=loose)
        return Arguments(tuple(given.values()), rest=loose)

    def combined(self, operator: str, left: Values, right: Values) -> Values:
        """The result of a binary operator whose left operand is a container."""
        keyed = all(isinstance(each, Container) and each.keyed for each in left)
        if operator in ("+", "|"):
            entries = [*self.entries(left, keyed), *self.entries(right, keyed)]
            return one(Container(tuple(entries), keyed) if keyed else _sequence(entries))
        return one(Container.of(self.iterated(left))) if operator in ("*", "-", "&") else DATA

    def method(self, table: Container, name: str, arguments: Arguments) -> Values:
        """The result of a built-in method of a container."""
        match name:
            case "get" | "pop" | "setdefault" | "popleft" | "__getitem__":
                found = self.item(one(table), arguments.at(0) or UNKNOWN)
                keys = arguments.at(0).constants()
                present = keys and all(key in dict(table.entries) for key in keys)
                return found if present else found | (arguments.at(1) or NONE)
            case "copy":
                return one(table)
            case "keys":
                return one(Container.of(_keys(table)))
            case "values":
                return one(Container.of(table.contents()))
            case "items":
                pairs = [Container(((0, _key(key)), (1, values))) for key, values in table.entries]
                return one(Container(tuple([(None, one(pair)) for pair in pairs])))
        return DATA

    def _pairs(self, mapping: Value) -> Iterable[Entry]:
        if isinstance(mapping, Container) and mapping.keyed:
            return mapping.entries
        if mapping is GUESSED or mapping in NONE:
            return ()
        rows = self.iterated(one(mapping)) if isinstance(mapping, Container) else UNKNOWN
        return [
            entry
            for row in rows
            for entry in stored(self.item(one(row), one(Const(0))), self.item(one(row), one(Const(1))))
        ]


def stored(keys: Values, values: Values) -> list[Entry]:
    """The entries that storing `values` under `keys` makes."""
    known: Sequence[Key] = keys.constants() or (None,)
    return [(key, values or UNKNOWN) for key in known]


def _sequence(entries: list[Entry]) -> Container:
    """Entries numbered in order, as far as the first whose number is not known."""
    known = next((at for at, (key, _) in enumerate(entries) if key is None), len(entries))
    return Container(tuple([(at if at < known else None, values) for at, (_, values) in enumerate(entries)]))


def _only(index: Values) -> str:
    return index.strings()[0] if len(index) == 1 and index.strings() else ""


def _key(key: Key) -> Values:
    return UNKNOWN if key is None else one(Const(key))


def _keys(table: Container) -> Values:
    return union([_key(key) for key, _ in table.entries])


def _inside(value: Value) -> Values:
    """An item of something that is not a known container."""
    if isinstance(value, Const):
        return NOTHING if value.value is None else DATA
    return TOO_DEEP if value is EXHAUSTED else UNKNOWN
