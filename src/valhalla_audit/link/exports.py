"""Resolve the calls that another tree makes into this one, when several trees are mounted together.

A shared short name proves nothing. So Python is joined by its absolute name, and C++ by its qualified one. A bare name
is joined only to a C function that a header declares, as a linker would join it. An operator is joined by its key, if
that has a namespace.
"""

from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.link.frames import Frame, FrameStop
from valhalla_audit.link.linker import Linker
from valhalla_audit.source.selection import is_header

_OUTSIDE = Where("")


def exported(linker: Linker, name: str) -> list[Frame]:
    """The frames that a stop of this name may lead to."""
    if "." in name:
        return linker.python.exported(name)
    if name.startswith(("std::", "operator")) or "::operator" in name:
        return []
    cpp = linker.cpp
    declared = cpp.names.lookup(type_name(name), _OUTSIDE).functions if "::" in name else _c_functions(linker, name)
    linked = (each for function in declared for each in cpp.definitions.of(function))
    frames: list[Frame] = [cpp.frame(each) for each in dict.fromkeys(linked) if not each.has(Trait.KERNEL)]
    frames = frames or _generated(linker, name)
    return cpp.nearness.preferred("", frames, lambda frame: frame.symbol.path)


def registered(linker: Linker, key: str) -> list[Frame]:
    """The frames that Python's call of an operator may lead to, as `torch.ops.aten.relu` calls `aten::relu`."""
    return [each for each in linker.registries.enter(key) if not isinstance(each, FrameStop)] if "::" in key else []


def last_names(linker: Linker) -> set[str]:
    """A superset of the last parts of the C++ names that the tree exports, to rule names out quickly."""
    keys = {key.rpartition(":")[2] for key in linker.index.all_keys()}
    return keys.union(key.rpartition(":")[2] for key in linker.registries.keys_starting(""))


def _c_functions(linker: Linker, name: str) -> list[Function]:
    cpp = linker.cpp
    named = [each for each in cpp.catalogue.in_scope(name, ()) if type(each) is Function and is_header(each.path)]
    shared = [each for each in named if not each.has(Trait.LOCAL) and not each.has(Trait.KERNEL)]
    return [each for each in shared if each.has(Trait.EXTERN_C) or cpp.definitions.are_c([each])]


def _generated(linker: Linker, name: str) -> list[Frame]:
    """The operators from which a build generates the function or the method."""
    scope, _, last = name.rpartition("::")
    registries, found = linker.registries, list[Frame]()
    for matcher in (each for each in registries.schemas if scope and each.schema.purpose == "kernel"):
        if (
            scope in matcher.schema.called_in
            or linker.cpp.names.type(scope, _OUTSIDE).name in matcher.schema.methods_of
        ):
            plain = (each.entry for each in matcher.named(last) if not each.writes_output)
            found += (registries.frame(entry, entry.key) for entry in plain)
    return found
