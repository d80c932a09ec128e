"""Set-up code that no module's start was seen to run: it is called from Python, or through a table filled at load time."""

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, MacroUse, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.link.bridges.calls import binds
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.values import Code, Exported, Origin, Value
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.model.anchors import Place

UNKNOWN_MODULE = "<unknown module>"

_SIGNS = ("class_<", "enum_<", ".def(", "->def(", "def_submodule", "PyModule_Add")


def run_strays(machine: Machine) -> None:
    """Lambdas outside functions first, then functions, those that others call last."""
    cpp = machine.cpp
    functions: list[Function] = []
    for path in machine.calls.files:
        facts = cpp.index.cpp(path)
        holders: list[MacroUse | Variable] = [use for use in facts.uses if use.function is None]
        for holder in cpp.catalogue.active(holders + list(facts.variables)):
            span = holder.span if isinstance(holder, MacroUse) else holder.value
            if span and span.end - span.start > 30 and b"module" in cpp.bodies.text(path, span):
                _run_lambdas(machine, holder)
        functions += (each for each in cpp.catalogue.definitions(path) if _is_stray(machine, each))
    called = {f for f in functions if any(g is not f and cpp.bodies.mentions(g, f.name) for g in functions[:400])}
    for function in sorted(functions, key=called.__contains__):
        if function not in machine.entered:
            where = cpp.names.where(function)
            given = [_module_for(machine, each.type, where) for each in parameters(function.parameters)]
            machine.enter(Origin(function), given)


def _is_stray(machine: Machine, function: Function) -> bool:
    is_plain = not function.template and not function.has(Trait.MACRO) and function not in machine.entered
    return is_plain and any(machine.cpp.bodies.mentions(function, sign) for sign in _SIGNS)


def _run_lambdas(machine: Machine, holder: MacroUse | Variable) -> None:
    run = machine.begin(Origin(holder))
    for node in ir.walk(run.reading.body.block, lambdas=False):
        if isinstance(node, ir.Lambda) and node not in machine.entered:
            given = [_module_for(machine, each.type, run.reading.where) for each in node.parameters]
            if any(given) or binds(node):
                machine.apply(Code(run.origin, run.reading, node, run), given, run.condition(node))


def _module_for(machine: Machine, spelled: str, where: Where) -> Value:
    """For a parameter that takes a module: the nearest one that was handed to code which could not be followed."""
    if machine.cpp.names.type(spelled, where).last not in ("module", "module_"):
        return None
    handed = [each for each in (*machine.modules, *machine.loose) if each.open and each.kind == "module"]
    nearest = machine.cpp.nearness.nearest(where.path, handed, lambda each: each.place.path)
    if len({each.name for each in nearest}) == 1:
        return nearest[0]
    unknown = next((each for each in machine.modules if each.name == UNKNOWN_MODULE), None)
    if unknown is None:
        machine.modules.append(unknown := Exported("module", UNKNOWN_MODULE, "", Place(where.path, 1)))
    return unknown
