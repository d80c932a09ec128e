"""Place the C API types and method tables that no module was seen to receive, by what their definitions say."""

from collections.abc import Iterator, Sequence, Set

from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.link.bridges import extensions
from valhalla_audit.link.bridges.calls import is_library
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.slots import is_slot_table, slots
from valhalla_audit.link.bridges.values import Aggregate, Exported, Member

_DEFINING = ("PyTypeObject", "PyType_Spec", "PyMethodDef")


def definitions(machine: Machine) -> Iterator[tuple[Variable, Aggregate]]:
    """The tree's variables that define a type or a method table."""
    cpp = machine.cpp
    for path in sorted({path for word in (*_DEFINING, "tp_name") for path in cpp.catalogue.mentioning(word)}):
        for variable in cpp.catalogue.active(cpp.index.cpp(path).variables):
            is_likely = any(word in variable.type for word in _DEFINING) and "*" not in variable.type
            is_likely = bool(variable.value) and (is_likely or cpp.bodies.mentions(variable, ".tp_name"))
            if is_likely and not is_library(variable) and isinstance(value := machine.variable(variable), Aggregate):
                yield variable, value


def type_definition(value: Aggregate) -> Aggregate | None:
    """The record that defines a type: the value itself, or the one that a larger structure starts with."""
    if is_slot_table(value):
        return value if any(slot == "tp_name" for slot, _ in slots(value)) else None
    if value.is_table:
        return None
    if value.type and value.type.last in _DEFINING[:2]:
        return value
    if value.type is None and any(item.name == "tp_name" for item in value.items):
        return value
    first = value.items[0].value if value.items else None
    return type_definition(first) if isinstance(first, Aggregate) and first.type is None else None


def place_types(
    machine: Machine, types: Sequence[Exported], prepared: Set[Exported], unnamed: Sequence[Exported]
) -> None:
    """Give a type that no module holds to the one that its `tp_name` points to, where set-up code was lost track of.

    That is so when a module was given an unknown object under the type's name, or something under an unknown name
    (`unnamed`), and when the type is not even among those that set-up code `prepared`.
    """
    modules = [each for each in machine.modules if each.mechanism != extensions.IMPORTED and each.name[:1] != "<"]
    members = (
        member for owner in (*machine.modules, *machine.loose) for each in owner.members.values() for member in each
    )
    held = {member.holds for member in members if member.kind != "constant"}
    for made in (each for each in types if each not in held and each.name and each.place.path):
        home, _, name = made.name.rpartition(".")
        nearest = machine.cpp.nearness.nearest(made.place.path, modules, lambda each: each.place.path)
        unknown = [each for module in nearest for each in module.members.get(name, ()) if _is_unknown(each)]
        for member in unknown:
            member.kind, member.holds = "class", made
        named = [each for each in modules if _bare(each.name) == _bare(home)] or nearest
        if unknown or len(named) != 1 or name in named[0].members:
            continue
        module = named[0]
        if module in unnamed or (made not in prepared and (module.open or _bare(module.name) == _bare(home))):
            condition = machine.cpp.catalogue.condition(made.place.path, made.place.line)
            member = Member(kind="class", mechanism=made.mechanism, place=made.place, condition=condition, holds=made)
            module.add(name, member)


def _is_unknown(member: Member) -> bool:
    return member.kind == "constant" and member.holds is None


def _bare(module: str) -> str:
    """A module's last name without leading underscores: the types of `pkg._core` often say that they are `core`'s."""
    return module.rpartition(".")[2].lstrip("_")
