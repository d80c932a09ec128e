"""Find what a fact rule speaks of, in C++ and in Python, and read its properties."""

import re
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.checks.arguments import default_of
from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.possible_values import PossibleValue, values_of
from valhalla_audit.checks.python_literals import assigned, literal
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, Enum, Function, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import lower_function
from valhalla_audit.facts.python.walk import definitions, dotted, statements
from valhalla_audit.link.cpp.constants import enumerator
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.link.python.layout import stem_of
from valhalla_audit.locate.grep import Definition, Query, cpp_definitions
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import split_name
from valhalla_audit.templates.rules import Scalar


class Candidate(Struct, frozen=True, kw_only=True):
    """A symbol, file or option that a fact rule may speak of, with the properties that `Expected` lists.

    A property that is None does not apply, or could not be read.
    """

    name: str
    path: str
    line: int
    value: PossibleValue | None = None
    type: PossibleValue | None = None
    size: PossibleValue | None = None
    members: tuple[str, ...] | None = None
    default: PossibleValue | None = None
    min: PossibleValue | None = None
    max: PossibleValue | None = None


def known(constant: Scalar | None, name: str = "") -> PossibleValue | None:
    value = PossibleValue(Step("", 0), (name,) if name else (), constant)
    return value if value.is_known else None


def symbols(name: str, parameter: str, inspection: Inspection) -> list[Candidate]:
    """The declarations that a name matches. With `parameter`, that parameter of each such function or constructor."""
    query = Query(name)
    found = [*_cpp(query, parameter, inspection), *_python(query, parameter, inspection)]
    if not found and not query.is_pattern:
        # A public name, such as a package re-exports.
        for symbol in (frame.symbol for frame in inspection.linker.frames(name) if frame.symbol.role == "python"):
            own = Query(split_name(symbol.name)[-1])
            found += _in_module(symbol.path, own, parameter, inspection, symbol.line)
    return list(dict.fromkeys(found))


def _cpp(query: Query, parameter: str, inspection: Inspection) -> Iterator[Candidate]:
    cpp = inspection.cpp
    allows = cpp.catalogue.configuration.allows
    found = [d for d in cpp_definitions(inspection.index, query) if allows(cpp.catalogue.condition(d.path, d.line))]
    classes = {each.name for each in found if each.kind == "class"}
    found = [each for each in found if parameter or each.name.rpartition("::")[0] not in classes or query.is_pattern]
    # A declaration and its definition are one thing.
    repeats = {
        fact
        for each in found
        if (isinstance(fact := each.fact, Function) and not fact.body and cpp.definitions.of(fact))
        or (isinstance(fact, Variable) and not fact.value and cpp.definitions.of_variable(fact))
    }
    for each in found:
        if parameter and isinstance(each.fact, Function):
            yield from _cpp_parameter(each, each.fact, parameter, inspection)
        elif not parameter and each.fact not in repeats:
            yield _cpp_subject(each, inspection)


def _cpp_parameter(found: Definition, function: Function, name: str, inspection: Inspection) -> Iterator[Candidate]:
    """Defaults stand on declarations, so a definition that has one is passed over."""
    cpp = inspection.cpp
    declared = (each for each in cpp.catalogue.named(function.name) if isinstance(each, Function) and not each.body)
    if function.body and (function.qualifier or any(function in cpp.definitions.of(each) for each in declared)):
        return
    for position, parameter in enumerate(parameters(function.parameters)):
        if parameter.name == name:
            default = default_of(function, position, inspection)
            yield Candidate(
                name=f"{name} of {found.name}",
                path=found.path,
                line=default[1].line if default else found.line,
                type=known(parameter.type),
                default=_only(values_of(inspection, *default)) if default else None,
            )


def _cpp_subject(found: Definition, inspection: Inspection) -> Candidate:
    cpp, fact, facts = inspection.cpp, found.fact, inspection.index.cpp(found.path)
    last = split_name(found.name)[-1]
    value = spelled = size = members = None
    if isinstance(fact, Variable):
        reading = cpp.reading(fact)
        value = _only(values_of(inspection, reading, reading.body.value)) if reading.body.value else None
        spelled, size = known(fact.type), _length(fact, inspection)
    elif isinstance(fact, Function):
        spelled = known(fact.returns)
    elif isinstance(fact, Enum):
        members = tuple(member.name for member in fact.members)
    elif isinstance(fact, Class):
        members = tuple(field.name for field in cpp.catalogue.inside(fact, facts.variables))
    elif found.kind == "enumerator":
        enum = next(e for e in facts.enums if any((m.name, m.line) == (last, found.line) for m in e.members))
        value = known(enumerator(cpp.read_text("", cpp.names.where(enum), found.line), enum, last))
    elif found.kind == "macro":
        body = next(define.body for define in facts.defines if define.line == found.line)
        value = _of_text(body, Where(found.path), found.line, inspection) if body.strip() else None
    return Candidate(
        name=found.name, path=found.path, line=found.line, value=value, type=spelled, size=size, members=members
    )


def _length(array: Variable, inspection: Inspection) -> PossibleValue | None:
    """The facts keep no extent, so that of a built-in array is read from its line."""
    reading, spelled = inspection.cpp.reading(array), type_name(array.type).last
    if spelled.name == "array" and len(spelled.arguments) == 2:
        return _of_text(spelled.arguments[1], reading.where, array.line, inspection)
    extent = re.search(
        rf"\b{re.escape(array.name)}\s*\[([^\]]*)\]", inspection.index.snapshot.line(array.path, array.line)
    )
    if extent and extent[1].strip():
        return _of_text(extent[1], reading.where, array.line, inspection)
    items = reading.body.value
    return known(len(items.items)) if extent and isinstance(items, ir.Braces) else None


def _of_text(text: str, where: Where, line: int, inspection: Inspection) -> PossibleValue | None:
    reading = inspection.cpp.read_text(f"auto value = {text};", where, line)
    return _only(values_of(inspection, reading, reading.body.value)) if reading.body.value else None


def _only(values: list[PossibleValue]) -> PossibleValue | None:
    return values[0] if len(values) == 1 and values[0].is_known else None


def _python(query: Query, parameter: str, inspection: Inspection) -> Iterator[Candidate]:
    files = inspection.index.snapshot.files
    for path in query.files(inspection.index):
        module = split_name(stem_of(path).replace("/", "."))
        scope = query.parts[0] if len(query.parts) > 1 and not query.is_pattern else ""
        if files[path].language == "python" and (
            not scope or scope in module or path in inspection.index.mentioning(scope)
        ):
            yield from _in_module(path, query, parameter, inspection)


def _in_module(path: str, query: Query, parameter: str, inspection: Inspection, line: int = 0) -> Iterator[Candidate]:
    module = inspection.index.python(path)
    stem = stem_of(path).replace("/", ".")
    scopes = [(stem, module.body)]
    for inner, definition in definitions(module.body):
        name = f"{stem}.{inner}"
        if isinstance(definition, py.ClassDef):
            scopes.append((name, definition.body))
        if query.matches(name) and line in (0, definition.line):
            if parameter:
                yield from _python_parameter(path, inner, definition, parameter, inspection)
            else:
                members = tuple(_variables(definition.body)) if isinstance(definition, py.ClassDef) else None
                yield Candidate(name=inner, path=path, line=definition.line, members=members)
    for scope, body in scopes if not parameter and not line else ():
        for name, statement in _variables(body).items():
            if query.matches(f"{scope}.{name}"):
                value, spelled = (
                    _python_value(assigned(name, body), module),
                    known(dotted(statement.annotation) or None),
                )
                yield Candidate(name=name, path=path, line=statement.line, value=value, type=spelled)


def _variables(body: list[py.Statement]) -> dict[str, py.Assign]:
    found: dict[str, py.Assign] = {}
    for statement in statements(body):
        for target in statement.targets if isinstance(statement, py.Assign) else ():
            if isinstance(target, py.Name) and isinstance(statement, py.Assign):
                found.setdefault(target.name, statement)
    return found


def _python_parameter(
    path: str, name: str, definition: py.FunctionDef | py.ClassDef, wanted: str, inspection: Inspection
) -> Iterator[Candidate]:
    inside = definitions(definition.body) if isinstance(definition, py.ClassDef) else [("__init__", definition)]
    for inner, function in inside:
        if inner == "__init__" and isinstance(function, py.FunctionDef):
            for each in lower_function(inspection.index.snapshot.text(path), function).parameters:
                if each.name == wanted:
                    default = _python_value(each.default, inspection.index.python(path))
                    spelled = known(dotted(each.annotation) or None)
                    yield Candidate(
                        name=f"{wanted} of {name}", path=path, line=each.line, type=spelled, default=default
                    )


def _python_value(node: py.Expression | None, module: py.PythonFacts) -> PossibleValue | None:
    return known(literal(node, module), dotted(node))
