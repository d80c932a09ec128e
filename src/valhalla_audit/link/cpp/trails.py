"""The lines that a witness cites where a use means a class that it does not name: aliases and declarations."""

from __future__ import annotations

import re

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Alias, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import Type, Where
from valhalla_audit.model.anchors import Step

_WRAPPED_LINES = 5
_MAX_NAMES = 16
_NAME = re.compile(r"[A-Za-z_]\w*(?:::\w+)*")


def line_naming(cpp: Program, path: str, line: int, word: str, last: int = 0) -> int:
    """The first line of a declaration that has the word; failing that, its first."""
    return next((n for n in range(line, (last or line + _WRAPPED_LINES) + 1) if word in cpp.words_on(path, n)), line)


def through_aliases(
    cpp: Program, start: Step, spelled: str, where: Where, of: Type, usings: tuple[ir.Using, ...] = ()
) -> tuple[Step, ...]:
    """From the line that spells a type, or a field's name, to one that names its class.

    Where a template's argument gives the class, no line of the template does, and the class's own is cited.
    """
    assert of.cls
    word = of.cls.name
    if word in cpp.words_on(start.path, start.line):
        return ()
    pending: list[tuple[str, Where, tuple[Step, ...]]] = [(name, where, ()) for name in _NAME.findall(spelled)]
    for count, (name, place, trail) in enumerate(pending):
        if count == _MAX_NAMES:
            break
        if not trail and (local := next((each for each in usings if each.name == name), None)):
            step, target = Step(start.path, local.line, "an alias"), local.target
        elif isinstance(fact := next(iter(cpp.names.lookup(type_name(name), place).facts), None), Alias | Variable):
            step = Step(fact.path, line_naming(cpp, fact.path, fact.line, word, fact.end_line), "declared here")
            target, place = fact.target if isinstance(fact, Alias) else fact.type, cpp.names.where(fact)
        else:
            continue
        if word in cpp.words_on(step.path, step.line):
            return (*trail, step)
        pending += [(inner, place, (*trail, step)) for inner in _NAME.findall(target)]
    return (Step(of.cls.path, of.cls.line, "the class that this stands for"),)


def declaration(reading: Reading, node: ir.Expression) -> tuple[Step, str, Where] | None:
    """The declaration that gives an expression its type, or its container's, with that type as it is spelled."""
    names, path = reading.cpp.names, reading.body.path
    for _ in range(_MAX_NAMES):
        match node:
            case ir.Name(local=ir.Declare() as local):
                source = local.value or local.element_of
                if source is None or type_name(local.type).plain != "auto":
                    return Step(path, local.line, "declared here"), local.type, reading.where
                node = source
            case ir.Name() | ir.Member() if variables := reading.find(node).variables:
                variable = variables[0]
                return Step(variable.path, variable.line, "declared here"), variable.type, names.where(variable)
            case ir.Call() if (selection := reading.select(node)).functions and not selection.constructs:
                function = selection.functions[0]
                return Step(function.path, function.line, "returned here"), function.returns, names.where(function)
            case ir.Call(callee=ir.Member(base=inner)) | ir.Member(base=inner) | ir.Index(base=inner):
                node = inner
            case ir.Unary(operand=inner):
                node = inner
            case _:
                break
    return None
