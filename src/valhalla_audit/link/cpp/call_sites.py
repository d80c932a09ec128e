"""The places in the tree that call a function. This reads only the code that names it, and so needs no graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import CYTHON, Class, Function, Trait
from valhalla_audit.link.cpp import overloads
from valhalla_audit.link.cpp.expansion import CppExpander
from valhalla_audit.link.cpp.frames import Framer
from valhalla_audit.link.cpp.pointers import named_function, root_of
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.targets import MAX_OVERRIDERS, steps, targets
from valhalla_audit.link.cpp.users import users
from valhalla_audit.link.cpp.words import Holder, any_of, line_spells
from valhalla_audit.link.cpp.writes import Named, variable_name
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence


class CallSite(Struct, frozen=True):
    """A node that runs the function, or hands it to code that may. `holder` is the function or variable it is in.

    The site `is_exact` when it can run nothing else.
    """

    holder: Holder
    node: ir.Node
    is_exact: bool


def call_sites(
    cpp: Framer,
    function: Function,
    most: int,
    dispatched: bool = True,
    among: Iterable[Holder] | None = None,
) -> Iterator[CallSite | Step]:
    """Up to `most` sites, those of its own file first. A `Step` is a gap: a place that may hide more.

    Without `dispatched`, the calls that come through a base class are not looked for, and are one gap.
    With `among`, only those bodies are read: enough for a search that wants a witness, and not all the calls.
    """
    name = function.name
    if function.has(Trait.MACRO) or not name.lstrip("~").isidentifier():
        yield Step(function.path, function.line, f"`{name}` is not called by name")
        return
    bases = []
    method = cpp.definitions.declaration(function)
    for base in _overridden(cpp, function):
        if dispatched and len(cpp.definitions.overriders(base, method)) <= MAX_OVERRIDERS:
            bases.append(base)
        else:
            yield Step(base.path, base.line, f"`{name}` may be called through `{base.name}`")
    owner = cpp.names.owner(function)
    is_special = owner is not None and owner.last == name.lstrip("~")
    if owner and owner.cls and is_special and (name.startswith("~") or cpp.definitions.subclasses(owner.cls)):
        yield Step(function.path, function.line, f"`{name}` also runs where it is not named")
    count = 0
    for holder in users(cpp, function, tuple(bases)) if among is None else among:
        if isinstance(holder, Step):
            yield holder
            continue
        if holder.scope[:1] == (CYTHON,) and "PyObject" in function.returns:
            yield Step(holder.path, holder.line, f"Cython takes over what `{name}` returns")
            continue
        for found in (_implied_in if is_special else _named_in)(cpp, holder, function):
            if isinstance(found, CallSite) and (count := count + 1) > most:
                yield Step(holder.path, found.node.line, f"`{name}` has more than {most} calls")
                return
            yield found


def _overridden(cpp: Framer, function: Function) -> Iterator[Class]:
    """The base classes that declare the virtual method which `function` overrides."""
    owner, method = cpp.names.owner(function), cpp.definitions.declaration(function)
    for base in cpp.names.ancestors(owner)[1:] if owner and cpp.definitions.is_virtual(method) else ():
        if base.cls and cpp.names.member(base, method.name).functions:
            yield base.cls


def _implied_in(cpp: Framer, holder: Holder, function: Function) -> list[CallSite | Step]:
    """The sites of a constructor or a destructor, which the language calls without naming it."""
    expander, symbol = CppExpander(cpp, cpp.reading(holder)), cpp.symbol(function)
    expander.expand(cpp.reading(holder).body.block)
    nodes = dict.fromkeys(node for node, edge in expander.sites if edge.target.symbol == symbol)
    return [CallSite(holder, node, False) for node in nodes]


def _named_in(cpp: Framer, holder: Holder, function: Function) -> list[CallSite | Step]:
    reading, name = cpp.reading(holder), function.name
    found: list[CallSite | Step] = []
    if not reading.body.whole and (reading.body.excess or _is_in_unparsed(reading, name)):
        found.append(Step(holder.path, holder.line, f"`{name}` is in code that was not understood"))
    named = [node for node in reading.nodes if isinstance(node, Named) and variable_name(node) == name]
    calls = [node for node in reading.nodes if type(node) is ir.Call] if named else []
    called = {ir.bare(call.callee): call for call in calls}
    for node in named:
        if (isinstance(node, ir.Name) and node.local) or not cpp.catalogue.configuration.allows(
            reading.condition(node)
        ):
            continue
        runs = _runs(reading, called[node], function) if node in called else _is_named(reading, node, function)
        is_handed = runs and node not in called and any(node in map(root_of, call.arguments) for call in calls)
        if runs and (node in called or is_handed):
            found.append(CallSite(holder, called.get(node, node), runs == "exact" and not is_handed))
        elif runs:
            found.append(Step(holder.path, node.line, f"`{name}` is stored here, and may be called from anywhere"))
        elif runs is None:
            found.append(Step(holder.path, node.line, f"this may be a call of `{name}`"))
    return found


def _is_in_unparsed(reading: Reading, name: str) -> bool:
    lines = (node.line for node in reading.nodes if isinstance(node, ir.Unparsed))
    return any(line_spells(reading.cpp, reading.body.path, line, any_of(name)) for line in lines)


def _is_named(reading: Reading, node: Named, function: Function) -> Confidence | Literal[False]:
    selection = named_function(reading, node)
    declared = selection.functions if selection else ()
    return "possible" if any(function in reading.cpp.definitions.of(each) for each in declared) else False


def _runs(reading: Reading, call: ir.Call, function: Function) -> Confidence | Literal[False] | None:
    """How surely a call runs the function; False when it does not, and None when that cannot be told."""
    cpp, selection = reading.cpp, reading.select(call)
    if selection.functions:
        found = targets(reading, selection)
        if callee := next((each for each in found.callees if each.function is function), None):
            return "exact" if len(found.callees) == 1 and not found.reason else callee.confidence
        rivals = steps([function, cpp.definitions.declaration(function)])
        return None if found.reason and not set(rivals).isdisjoint(found.candidates) else False
    if selection.pointer or selection.constructs:
        return False
    is_method = cpp.names.owner(function) is not None
    is_open = selection.receiver is None or selection.receiver.kind == "dependent"
    is_alike = is_method == (isinstance(call.callee, ir.Member) or selection.receiver is not None)
    fits = overloads.by_count([cpp.definitions.declaration(function)], len(call.arguments))
    return None if is_open and is_alike and fits and not selection.name.startswith("std::") else False
