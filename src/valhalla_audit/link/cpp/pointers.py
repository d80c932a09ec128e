"""Which functions a value may hold: follow it back through locals, fields, tables and returns."""

from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait, Variable
from valhalla_audit.link.cpp import overloads, standard
from valhalla_audit.link.cpp.constants import constant
from valhalla_audit.link.cpp.names import Found
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.registrars import registered
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.types import Type, qualified
from valhalla_audit.link.cpp.users import means
from valhalla_audit.link.cpp.words import Holder
from valhalla_audit.link.cpp.writers import MAX_DATA_WRITERS, MAX_WRITERS, initialisers, writers
from valhalla_audit.link.cpp.writes import Write, writes_to
from valhalla_audit.model.anchors import Step

MAX_STEPS = 20_000


class HeldFunction(Struct, frozen=True):
    """A function's name, or a lambda, that flows into the value, as read where it is written."""

    reading: Reading
    node: ir.Name | ir.Lambda
    selection: Selection | None  # None for a lambda

    @property
    def step(self) -> Step:
        return Step(self.reading.body.path, self.node.line, "named here" if self.selection else "written here")


class _Field(Struct, frozen=True):
    """The member of an aggregate that is wanted, so that a table's other columns are passed over."""

    name: str
    position: int


def named_function(reading: Reading, node: ir.Expression, count: int | None = None) -> Selection | None:
    """The function that `f`, `&f` or `&Class::f` names, under any cast. `count` is how many arguments it is to take."""
    node = ir.bare(node)
    node = ir.bare(node.operand) if isinstance(node, ir.Unary) and node.op == "&" else node
    found = reading.find(node) if isinstance(node, ir.Name) else Found()
    if not found.functions or (found.owner and found.owner.last == found.functions[0].name):
        return None
    functions = [each for each in found.functions if reading.cpp.definitions.of(each)] or found.functions
    functions = found.functions if any(each.has(Trait.PURE) for each in found.functions) else functions
    if count is not None and overloads.distinct(functions) > 1:
        functions = overloads.by_count(functions, count) or overloads.by_count(functions, count - 1) or functions
    is_static = functions[0].has(Trait.STATIC)
    owner = found.owner
    is_own = owner and owner.cls and reading.this and reading.cpp.names.derives(reading.this, owner.cls)
    receiver = None if is_static else reading.this if is_own else owner
    return Selection(qualified(functions[0]), tuple(functions), owner, receiver=receiver, dispatched=True)


def root_of(node: ir.Expression) -> ir.Expression:
    """The variable or field that an element, a cast or a dereference belongs to."""
    while isinstance(node, ir.Index | ir.Cast | ir.Unary):
        node = node.base if isinstance(node, ir.Index) else node.operand
    return node


class Pointers:
    """One backward search for the functions that a value may hold.

    With a `key`, a table that has rows for that string gives only those rows. `count` is the call's number of
    arguments. After `held`, `open` says that the value may also come from a parameter or from code outside the tree;
    `gaps` are the places in the tree that may give it a value which could not be followed.
    """

    def __init__(self, key: str = "", count: int | None = None) -> None:
        self.open = False
        self.gaps: list[Step] = []
        self._key = key
        self._count = count
        self._seen: set[object] = set()
        self._follows_data = False

    def held(self, reading: Reading, node: ir.Expression) -> list[HeldFunction]:
        # C makes a function of a `void *` with no cast.
        self._follows_data = reading.body.path.endswith(".c") or _is_data(reading.type_of(node))
        found = list(dict.fromkeys(self._from(reading, node, None)))
        if len(self._seen) > MAX_STEPS:
            self.gaps.append(Step(reading.body.path, node.line, f"the search ends after {MAX_STEPS:,} values"))
        self.open = self.open or bool(self.gaps)
        return found

    def _is_new(self, *mark: object) -> bool:
        mark = (*mark, self._follows_data)
        if mark in self._seen or len(self._seen) > MAX_STEPS:
            return False
        self._seen.add(mark)
        return True

    def _from(self, reading: Reading, node: ir.Expression, field: _Field | None) -> Iterator[HeldFunction]:
        if self._is_mere_data(reading, node) or not self._is_new(node, field):
            return
        match node:
            case ir.Lambda():
                yield HeldFunction(reading, node, None)
            case ir.Name(local=ir.Declare() as local):
                yield from self._local(reading, local, field)
            case ir.Name() if selection := named_function(reading, node, self._count):
                yield HeldFunction(reading, node, selection)
            case ir.Name() | ir.Member():
                yield from self._stored(reading, node, field)
            case ir.Call():
                yield from self._returned(reading, node, field)
            case ir.Braces():
                for item in self._rows(reading, node, field):
                    yield from self._from(reading, item, field if isinstance(item, ir.Braces) else None)
            case ir.Conditional():
                yield from self._from(reading, node.then, field)
                yield from self._from(reading, node.otherwise, field)
            case ir.Index():
                yield from self._from(reading, node.base, field)
            case ir.Cast():
                outer, self._follows_data = self._follows_data, True
                yield from self._from(reading, node.operand, field)
                self._follows_data = outer
            case ir.Unary():
                yield from self._from(reading, node.operand, field)
            case ir.Binary(op="->*" | ","):
                yield from self._from(reading, node.right, field)
            case ir.Designated():
                yield from self._from(reading, node.value, field)

    def _is_mere_data(self, reading: Reading, node: ir.Expression) -> bool:
        """A number, a string or a buffer gives a function only through a cast, so it is followed only under one."""
        if self._follows_data or not isinstance(node, ir.Name | ir.Member | ir.Cast):
            return False
        of, is_cast = reading.type_of(node), isinstance(node, ir.Cast)
        if of and of.pointers and (of.name == "void" or (is_cast and of.kind == "dependent")):
            self.open = True
            return True
        return _is_data(of)

    def _rows(self, reading: Reading, table: ir.Braces, field: _Field | None) -> list[ir.Expression]:
        items = list(table.items)
        if field and not all(isinstance(item, ir.Braces) for item in items):
            if any(isinstance(item, ir.Designated) for item in items):
                return [item for item in items if isinstance(item, ir.Designated) and item.name == field.name]
            return items[field.position : field.position + 1]
        rows = [item for item in items if isinstance(item, ir.Braces) and item.items[1:]] if self._key else []
        # A chain of calls in a table builds a key, never a function.
        items = [item for item in items if not (isinstance(item, ir.Call) and isinstance(item.callee, ir.Member))]
        return [row for row in rows if self._is_key(reading, row.items[0])] or items

    def _is_key(self, reading: Reading, node: ir.Expression) -> bool:
        """Whether an expression is the key: as a constant, or as the name that a named object is built with."""
        while isinstance(node, ir.Call) and isinstance(node.callee, ir.Member) and not node.arguments:
            node = node.callee.base
        value = constant(reading, node)
        return value == self._key if value is not None else isinstance(node, ir.Name) and _spells(node.last, self._key)

    def _local(self, reading: Reading, local: ir.Declare, field: _Field | None) -> Iterator[HeldFunction]:
        if not self._is_new(local, field):
            return
        self.open = self.open or local.parameter is not None
        source = local.part_of[0] if local.part_of else local
        given = ir.Braces(local.line, "", local.arguments) if local.arguments else None
        for value in filter(None, (source.value, source.element_of, given)):
            yield from self._from(reading, value, field)
        for write in writes_to(reading, local):
            if write.kind != "initialise":
                yield from self._written(reading, write, field)

    def _written(self, reading: Reading, write: Write, field: _Field | None) -> Iterator[HeldFunction]:
        if write.is_to_field:
            return
        if write.kind in ("expose", "presume") and write.changes_variable:
            self.gaps.append(Step(reading.body.path, write.node.line, f"`{write.name}` may be written here"))
        for value in write.values:
            yield from self._from(reading, value, field)

    def _stored(self, reading: Reading, node: ir.Name | ir.Member, field: _Field | None) -> Iterator[HeldFunction]:
        found = reading.find(node)
        for variable in found.variables:
            if self._is_new(variable, field):
                yield from self._variable(reading, variable, _is_own(node), field)
        if isinstance(node, ir.Member) and not _is_own(node):
            yield from self._from(reading, node.base, _column(reading, found) or field)
        elif not found.facts:
            self.open = True

    def _variable(
        self, reading: Reading, variable: Variable, is_own: bool, field: _Field | None
    ) -> Iterator[HeldFunction]:
        cpp = reading.cpp
        for inner, value in initialisers(cpp, variable):
            if value:
                yield from self._from(inner, value, field)
            else:
                self.gaps.append(Step(inner.body.path, inner.body.block.line, "this initialiser was not understood"))
        is_field = variable.has(Trait.MEMBER) and not variable.has(Trait.STATIC)
        this = reading.this if is_own and is_field else None
        is_data = _is_data(cpp.names.type(variable.type, cpp.names.where(variable)))
        search = writers(cpp, variable, MAX_DATA_WRITERS if is_data else MAX_WRITERS)
        self.gaps += search.gaps
        for writer in search.found:
            owner, write = cpp.names.owner(writer.holder), writer.write
            is_inherited = reading.this and owner and owner.cls and cpp.names.derives(reading.this, owner.cls)
            may_be_derived = this and this.cls and owner and not this.exact and cpp.names.derives(owner, this.cls)
            if this and _is_own(write.variable) and not (is_inherited or may_be_derived):
                continue  # it writes the field of another kind of object
            inner = cpp.reading(writer.holder, reading.this if is_inherited else None)
            if meant := writer.is_identified or means(inner, write.variable, variable):
                yield from self._written(inner, write, field)
                yield from self._registered(inner, writer.holder, write, field) if not is_data else ()
            elif meant is None and not write.is_to_field:
                self.gaps.append(writer.step)

    def _registered(self, inner: Reading, holder: Holder, write: Write, field: _Field | None) -> Iterator[HeldFunction]:
        """A function that stores its parameter in a table may be called by the initialisers of variables."""
        names = (node for value in write.values for node in ir.walk(value, lambdas=False) if type(node) is ir.Name)
        for local in dict.fromkeys(name.local for name in names) if isinstance(holder, Function) else ():
            if local and local.parameter is not None and _may_be_function(inner.type_of(local)):
                assert isinstance(holder, Function)
                for reading, value in registered(inner.cpp, holder, local.parameter):
                    yield from self._from(reading, value, field)

    def _returned(self, reading: Reading, call: ir.Call, field: _Field | None) -> Iterator[HeldFunction]:
        selection = reading.select(call)
        if selection.functions and not selection.constructs:
            found = targets(reading, selection)
            self.open = self.open or found.reason is not None
            for callee in found.callees:
                inner = reading.cpp.reading(callee.function, callee.this, callee.bindings)
                for node in ir.walk(inner.body.block, lambdas=False):
                    if isinstance(node, ir.Return) and node.value:
                        yield from self._from(inner, node.value, field)
        elif isinstance(call.callee, ir.Member):  # `table.at(key)`, `table.find(key)`
            yield from self._from(reading, call.callee.base, field)
        elif selection.name.startswith("std::") or selection.constructs:
            searches = ir.called_name(call).startswith(("find", "bind"))
            for argument in call.arguments[:1] if searches else call.arguments:
                yield from self._from(reading, argument, field)
        else:
            self.open = True


def _is_data(of: Type | None) -> bool:
    return of is not None and (of.name == "void" or bool(standard.category(of.plain())))


def _may_be_function(of: Type | None) -> bool:
    return of is not None and (of.kind in ("function", "dependent") or of.last == "function")


def _spells(constant_name: str, key: str) -> bool:
    """Whether a constant whose value is not known is named for the key, as `kOpAdd` is for `Add`."""
    prefix = constant_name.removesuffix(key)
    return prefix != constant_name and sum(letter.isupper() for letter in prefix) <= 1


def _column(reading: Reading, found: Found) -> _Field | None:
    cls = found.owner.cls if found.owner else None
    if cls is None or not found.variables:
        return None
    fields = reading.cpp.catalogue.inside(cls, reading.cpp.catalogue.index.cpp(cls.path).variables)
    fields = [each for each in fields if not each.has(Trait.STATIC)]
    wanted = found.variables[0]
    return _Field(wanted.name, fields.index(wanted)) if wanted in fields else None


def _is_own(node: ir.Name | ir.Member) -> bool:
    """Whether a field would be that of the method's own object."""
    return isinstance(node, ir.Name) or (isinstance(node.base, ir.Name) and node.base.text == "this")
