"""The functions of one translation unit that compute in half precision, found by following its templates."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Set

from msgspec import Struct, structs

from valhalla_audit.checks.numerics.sifting import Sifter
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, Function, Trait
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.flow.values.elements import Elements, format_of
from valhalla_audit.flow.values.formats import BITS, HALVES
from valhalla_audit.flow.values.live import LiveCode
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Bindings, Type, Where
from valhalla_audit.link.cpp.words import code_of
from valhalla_audit.model.anchors import Step
from valhalla_audit.syntax.expansion import ExpansionLimitError
from valhalla_audit.syntax.lexical import Lines, blank, blank_comments_and_literals
from valhalla_audit.syntax.snippet import render

MAX_INSTANCES = 3000  # in one unit
MAX_ALIKE = 3  # instances of one function with the same floating-point types

_NAMING = frozenset({ir.Call, ir.Declare, ir.New, ir.Braces})
_WORD = re.compile(r"\w+")
_DIRECTIVE = re.compile(rb"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_TEMPLATE_ID = re.compile(r"(?:\w+::)*\w+ ?<[^;(){}<>]*(?:<[^;(){}<>]*>[^;(){}<>]*)*>(?:::\w+)?")
_EXPLICIT = re.compile(r"\btemplate\s+[^<;(){}]*?\b([\w:]+)\s*(\([^;{}]*\))\s*$")


class Typing(Struct, frozen=True):
    """How code comes to have its types. It is not `certain` when a test on the way could not be decided."""

    steps: tuple[Step, ...] = ()
    supplied: Bindings = ()
    certain: bool = True
    root: Step | None = None  # the function, or the line outside any, that the templates were followed from


class Instantiation(Struct):
    """A function or a class, read with one set of template arguments."""

    fact: Function | Class
    live: LiveCode
    origin: Typing


class Instances:
    """Finds the template instantiations of one translation unit that have a 16-bit type.

    `cpp` knows the unit's files alone. `gave_up` says that there were too many instances to read them all.
    """

    def __init__(self, cpp: CppResolver, vocabulary: Vocabulary, path: str, sifter: Sifter, files: Set[str]) -> None:
        self._sifter = sifter
        self._unit = sifter.unit(files)
        self.gave_up = False
        self._cpp = cpp
        self._vocabulary = vocabulary
        self._path = path
        self._code = blank_comments_and_literals(cpp.index.snapshot.text(path))
        self._pending: deque[tuple[Function | Class, Reading, Typing]] = deque()
        self._seen: set[object] = set()
        self._alike: dict[object, dict[object, bool]] = defaultdict(dict)
        self._callees: set[ir.Node] = set()
        self._made: dict[Type, Step] = {}

    def read(self, choices: Mapping[Bindings, Step]) -> Iterator[Instantiation]:
        """The file's own functions that may matter, then all that they and it instantiate."""
        functions = self._cpp.catalogue.definitions(self._path)
        for function in functions:
            if self._sifter.is_start(function, self._unit):
                for supplied in ((), *self._switched(function)):
                    self._add(function, None, (), Typing(supplied=supplied))
            for supplied, step in choices.items() if function.has(Trait.KERNEL) else ():
                self._add(function, None, (), Typing((step,), supplied))
        self._outside(functions)
        for count in range(MAX_INSTANCES + 1):
            if not self._pending or count == MAX_INSTANCES:
                self.gave_up = bool(self._pending)
                return
            fact, reading, origin = self._pending.popleft()
            # The host picks a kernel's branch by the types, with a key that the source does not tie to them.
            wary = origin.root is None and bool(origin.steps)
            live = LiveCode(Elements(reading, self._vocabulary, origin.supplied), self._vocabulary, wary)
            root = origin.root or Step(fact.path, fact.line, self._cpp.symbol(fact).name)
            yield Instantiation(fact, live, origin)
            passed_on = origin.supplied if origin.steps else ()  # a type switch's name is local to its function
            inner = [Typing(origin.steps, passed_on, origin.certain and each, root) for each in (False, True)]
            for node, certain in live.nodes.items():
                if type(node) in _NAMING or (type(node) is ir.Name and "<" in node.spelled):
                    self._follow(reading, node, inner[certain])

    def _switched(self, function: Function) -> Iterator[Bindings]:
        for switch in self._vocabulary.settings.type_switch:
            if switch.prefix.encode() in code_of(self._cpp, function):
                yield from (((switch.binds, Type(self._vocabulary.type_for(format))),) for format in HALVES)

    def _has_half(self, of: Type | None, origin: Typing) -> bool:
        if of is None:
            return False
        name = dict(origin.supplied).get(of.name, of).last
        return self._vocabulary.formats.get(name) in HALVES or any(self._has_half(t, origin) for t in of.arguments)

    def _is_instance(self, of: Type | None, origin: Typing) -> bool:
        return of is not None and of.cls is not None and any(self._has_half(each, origin) for each in of.arguments)

    def _add(self, function: Function, this: Type | None, bindings: Bindings, origin: Typing) -> None:
        given = (*(this.arguments if this else ()), *dict(bindings).values())
        formats = [format_of(each, self._vocabulary, origin.supplied) for each in given]
        # Instances that differ only in their index types and switches seldom differ in their arithmetic.
        alike = self._alike[function, origin.supplied, tuple(each if each in BITS else "" for each in formats)]
        instance = (this and this.plain(), bindings)
        if not alike.get(instance, False) and (instance not in alike or origin.certain) and len(alike) < MAX_ALIKE:
            alike[instance] = origin.certain
            self._pending.append((function, self._cpp.reading(function, this, (*origin.supplied, *bindings)), origin))

    # Within functions

    def _follow(self, reading: Reading, node: ir.Node, origin: Typing) -> None:
        path = reading.body.path
        if isinstance(node, ir.Declare | ir.New | ir.Braces) and node.type:
            self._spelled(node.type, reading.where, node.line, origin)
            self._class(reading.type(node.type), path, node.line, origin)
        elif isinstance(node, ir.Name):
            self._spelled(node.spelled, reading.where, node.line, origin, is_called=node in self._callees)
        elif isinstance(node, ir.Call):
            self._callees.add(node.callee)
            if not self._may_be_defined(reading, node):
                return
            known = self._vocabulary.call("cpp", ir.called_name(node), True)
            # What a template describes is judged where it is called, and not again inside.
            if known and isinstance(node.callee, ir.Name) and known.means in ("atomic-add", "cast"):
                return
            selection = reading.select(node)
            self._class(selection.constructs, path, node.line, origin)
            for function in selection.functions if len(selection.functions) < 3 else ():
                this = selection.receiver or selection.owner
                self._call(function, this, selection.bindings, Step(path, node.line), origin)

    def _may_be_defined(self, reading: Reading, call: ir.Call) -> bool:
        """A quick test that passes over the many calls into libraries outside the tree."""
        callee = call.callee
        if not isinstance(callee, ir.Name) or callee.local:
            return True
        return any(
            self._is_declared(word, reading.where) or word in dict(reading.where.names)
            for word in callee.text.split("::")
        )

    def _spelled(self, spelled: str, where: Where, line: int, origin: Typing, is_called: bool = False) -> None:
        """The tree's templates that a name or a type mentions, at any depth."""
        for each in list(_nested(spelled))[is_called:] if "<" in spelled else ():
            parts = type_name(each).parts
            if any(part.arguments for part in parts) and any(self._is_declared(part.name, where) for part in parts):
                self._named(each, where, line, origin)

    def _is_declared(self, name: str, where: Where) -> bool:
        return bool(
            self._cpp.catalogue.named(name) or (where.owner and self._cpp.names.member(where.owner, name).facts)
        )

    def _call(self, declared: Function, this: Type | None, bindings: Bindings, at: Step, origin: Typing) -> None:
        is_generic = self._is_instance(this, origin) or any(self._has_half(each, origin) for _, each in bindings)
        if not is_generic and not origin.supplied:
            return
        definitions = self._cpp.definitions.of(declared)
        given = [each.last for each in (*(this.arguments if this else ()), *dict(bindings).values())]
        named = self._cpp.catalogue.named(declared.name)
        twins = [each for each in named if isinstance(each, Function) and each.scope == declared.scope]
        special = [each for each in (*definitions, *twins) if each.has(Trait.SPECIALISED)]
        if declared.template and not declared.qualifier and not declared.has(Trait.MEMBER):
            special += [each for each in twins if _overloads(each, declared) and self._names_half(each.parameters)]
        if any(self._is_for(each, given) for each in special):
            return  # it has its types written out, and is read as a function of its own file
        if this and (made := self._made.get(this.plain())):
            origin = _after(origin, made)
        if bindings:
            listed = ", ".join(f"{name} = {value}" for name, value in bindings if value.kind != "dependent")
            origin = _after(origin, Step(at.path, at.line, f"{declared.name} is instantiated with {listed}"))
        for each in definitions:
            # Under the build's types, functions that are no templates matter too, and the text does not show which.
            if not each.has(Trait.SPECIALISED) and (
                (origin.supplied and not each.template and not is_generic) or self._unit.leads(each)
            ):
                # A definition may name its template's parameters differently from the declaration.
                names = dict(zip(declared.template[::-1], each.template[::-1], strict=False))
                self._add(each, this, tuple((names.get(name, name), value) for name, value in bindings), origin)

    def _names_half(self, text: str) -> bool:
        return any(self._vocabulary.formats.get(word) in HALVES for word in _WORD.findall(text))

    def _is_for(self, specialisation: Function | Class, given: list[str]) -> bool:
        """Whether the head of a specialisation names every number format among some template arguments."""
        formats = self._vocabulary.formats
        snapshot = self._cpp.index.snapshot
        head = " ".join(snapshot.line(specialisation.path, specialisation.line + more) for more in (0, 1))
        head = f"{getattr(specialisation, 'parameters', '')} {head}"
        named = {formats.get(word) for word in _WORD.findall(head.partition("{")[0])}
        return all(formats[name] in named for name in given if name in formats)

    def _class(self, of: Type | None, path: str, line: int, origin: Typing) -> None:
        """Take in a class's instance: the types that it names, and the methods that may run without a visible call."""
        for argument in of.arguments if of else ():
            self._class(argument, path, line, origin)
        if of is None or of.cls is None or not self._is_instance(of, origin):
            return
        cls, catalogue = of.cls, self._cpp.catalogue
        if (key := (of.plain(), origin.supplied, origin.certain)) in self._seen or len(self._seen) > 8 * MAX_INSTANCES:
            return
        self._seen.add(key)
        made = Step(path, line, f"{of.last}<{', '.join(map(str, of.arguments))}> is instantiated")
        origin = _after(origin, self._made.setdefault(of.plain(), made))
        special = [each for each in catalogue.named(cls.name) if type(each) is Class and each.has(Trait.SPECIALISED)]
        if any(self._is_for(each, [argument.last for argument in of.arguments]) for each in special):
            return
        facts = self._cpp.index.cpp(cls.path)
        for base in self._cpp.names.bases(of):
            self._class(base, cls.path, cls.line, origin)
        for alias in catalogue.inside(cls, facts.aliases):
            where = self._cpp.names.where(alias, of, origin.supplied)
            self._alias(cls, alias.target, where, alias.line, origin)
        for method in catalogue.inside(cls, facts.functions):
            if method.name in (cls.name, "operator()") or self._cpp.definitions.is_virtual(method):
                self._call(method, of, (), Step(path, line), origin)

    def _alias(self, cls: Class, target: str, where: Where, line: int, origin: Typing) -> None:
        """Expression templates spell their casts and their operations as types."""
        for spelled in _nested(target):
            known = self._vocabulary.call("cpp", type_name(spelled).last.name, True)
            if known and known.means == "cast":
                self._pending.append((cls, self._cpp.read_text(f"{spelled}();", where, line), origin))
        self._spelled(target, where, line, origin)
        self._class(self._cpp.names.type(target, where), cls.path, line, origin)

    def _named(self, spelled: str, where: Where, line: int, origin: Typing) -> None:
        """A class or a function that is named with its template arguments, and not called."""
        if "<" not in spelled:
            return
        name, names = type_name(spelled), self._cpp.names
        found = names.lookup(name, where)
        explicit = [names.type(argument, where) for argument in name.last.arguments]
        for function in (
            found.functions if len({each.template for each in found.functions if each.template}) < 2 else ()
        ):
            own = function.template[-len(explicit) :] if function.qualifier else function.template
            self._call(function, found.owner, tuple(zip(own, explicit, strict=False)), Step(where.path, line), origin)
        if not found.functions:
            self._class(found.owner or names.type(spelled, where), where.path, line, origin)

    # Outside functions

    def _outside(self, functions: list[Function]) -> None:
        """Explicit instantiations, tables and aliases, with any macros in them expanded."""
        facts = self._cpp.index.cpp(self._path)
        bodies = [(each.body.start, each.body.end) for each in functions if each.body]
        code = blank(self._code, bodies)
        code = blank(code, [match.span() for match in _DIRECTIVE.finditer(code)])
        declared = sorted((*facts.declared(), *facts.uses), key=lambda fact: fact.line)
        lines = Lines(code)
        for match in re.finditer(rb"[^;\s][^;]*", code):
            statement = match[0].decode(errors="replace")
            if not self._names_half(statement) or not self._unit.names_a_lead(_WORD.findall(statement)):
                continue
            first = lines.at(match.start())
            near = min(declared, key=lambda fact: abs(fact.line - first), default=None)
            for line, spelled, given in self._instantiations(statement, first):
                where = Where(self._path, (*near.scope, *getattr(near, "qualifier", ())) if near else ())
                if not self._names_half(spelled + given) or not self._is_compiled(line):
                    continue
                origin = Typing(root=Step(self._path, line, " ".join(spelled.split())))
                if given:
                    arguments = ", ".join(each.name or "0" for each in parameters(given))
                    reading = self._cpp.read_text(f"{spelled}({arguments});", where, line, given)
                    for node in reading.nodes:
                        self._follow(reading, node, origin)
                else:
                    self._named(spelled, where, line, origin)

    def _is_compiled(self, line: int) -> bool:
        return self._cpp.catalogue.configuration.allows(self._cpp.catalogue.condition(self._path, line))

    def _instantiations(self, statement: str, line: int) -> Iterator[tuple[int, str, str]]:
        """Each template that a statement names, with its line; and its parameters when they tell the types."""
        bodies = self._cpp.bodies
        try:
            expanded, rows = render(bodies.expander(self._path).expand(bodies.literals.snippet(statement, line), line))
        except ExpansionLimitError:
            return
        text = expanded.decode(errors="replace")
        for piece in re.finditer(r"[^;]+", text):
            if explicit := _EXPLICIT.search(text, *piece.span()):
                yield rows[text.count("\n", 0, explicit.start(1))], explicit[1], explicit[2]
            for match in _TEMPLATE_ID.finditer(text, *piece.span()):
                yield rows[text.count("\n", 0, match.start())], match[0], ""


def _overloads(one: Function, other: Function) -> bool:
    return one.parameters != other.parameters and len(parameters(one.parameters)) == len(parameters(other.parameters))


def _after(origin: Typing, step: Step) -> Typing:
    return origin if step in origin.steps else structs.replace(origin, steps=(*origin.steps, step))


def _nested(spelled: str) -> Iterator[str]:
    yield spelled
    for part in type_name(spelled).parts:
        for argument in part.arguments:
            yield from _nested(argument)
