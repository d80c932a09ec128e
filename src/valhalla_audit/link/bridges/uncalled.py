"""Run the set-up code that no module's initialisation was seen to call.

Python may call such code later, or a table that is filled at load time may.
"""

from collections.abc import Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, MacroUse, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.link.bridges.calls import binds, is_library
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.values import CodeValue, Exported, ReadingSource, Value
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import UNKNOWN_MODULE

_SIGNS = ("class_<", "enum_<", ".def(", "->def(", "def_submodule", "PyModule_Add")
_MAX_CALLERS = 2000  # functions looked at in search of what would run such code


def run_uncalled(machine: Machine) -> None:
    """Run lambdas outside functions first; then functions, each from the outermost one that calls it."""
    cpp = machine.cpp
    for path in machine.calls.files:
        facts = cpp.index.cpp(path)
        holders: list[MacroUse | Variable] = [use for use in facts.uses if use.function is None]
        for holder in cpp.catalogue.active(holders + list(facts.variables)):
            span = holder.span if isinstance(holder, MacroUse) else holder.value
            if span and b"module" in cpp.bodies.text(path, span):
                _run_lambdas(machine, holder)
    uncalled = [
        each for path in machine.calls.files for each in cpp.catalogue.definitions(path) if _is_uncalled(machine, each)
    ]
    called: set[Function] = set()
    for function in uncalled:
        if _takes_module(machine, function) and len(uncalled) < _MAX_CALLERS:
            callers = [each for each in cpp.mentioning(function.name) if cpp.bodies.mentions(each, f"{function.name}(")]
            called.update([function] if callers else [])
            uncalled += [each for each in callers if each not in uncalled and _is_unread(machine, each)]
    for function in sorted(uncalled, key=called.__contains__):
        if function not in machine.entered:
            spelled = [each.type for each in parameters(function.parameters)]
            for given in _arguments(machine, spelled, cpp.names.where(function), function not in called):
                machine.enter(ReadingSource(function), given)


def _is_unread(machine: Machine, function: Function) -> bool:
    is_plain = not function.template and not function.has(Trait.MACRO)
    return is_plain and function not in machine.entered and not is_library(function)


def _is_uncalled(machine: Machine, function: Function) -> bool:
    return _is_unread(machine, function) and any(machine.cpp.bodies.mentions(function, sign) for sign in _SIGNS)


def _is_module(machine: Machine, spelled: str, where: Where) -> bool:
    return machine.cpp.names.type(spelled, where).last in ("module", "module_")


def _takes_module(machine: Machine, function: Function) -> bool:
    where = machine.cpp.names.where(function)
    return any(_is_module(machine, each.type, where) for each in parameters(function.parameters))


def _run_lambdas(machine: Machine, holder: MacroUse | Variable) -> None:
    run = machine.begin(ReadingSource(holder))
    for node in ir.walk(run.reading.body.block, lambdas=False):
        if isinstance(node, ir.Lambda) and node not in machine.entered:
            for given in _arguments(machine, [each.type for each in node.parameters], run.reading.where, True):
                if any(given) or binds(node):
                    machine.apply(CodeValue(run.origin, run.reading, node, run), given, run.condition(node))


def _arguments(machine: Machine, spelled: Sequence[str], where: Where, is_unnamed: bool) -> list[list[Value]]:
    """The arguments to run such code with: one list for each module that it may be given.

    Code that nothing calls by name is given the nearest modules that were handed to a call through a value.
    """
    takes = [_is_module(machine, each, where) for each in spelled]
    if not any(takes):
        return [[]]
    handed = [each for each in (*machine.modules, *machine.loose) if each.open and each.kind == "module" and is_unnamed]
    modules = machine.cpp.nearness.nearest(where.path, handed, lambda each: each.place.path)
    if not modules:
        modules = [each for each in machine.modules if each.name == UNKNOWN_MODULE]
    if not modules:
        modules = [Exported("module", UNKNOWN_MODULE, "", Place(where.path, 1))]
        machine.modules += modules
    return [[module if is_module else None for is_module in takes] for module in modules]
