"""Find the initialisation functions of extension modules, and the modules' names."""

import re
from collections.abc import Iterator, Sequence

from valhalla_audit.facts.cpp.schema import Function, MacroUse
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.values import Exported, Member
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.model.anchors import Place

IMPORTED = "imported"  # the mechanism of a Python module that native code only adds to
MAX_WRAPPERS = 32


def wrappers(cpp: CppResolver, words: Sequence[str]) -> list[str]:
    """The tree's macros whose expansions have one of these words in them."""
    found = list(words)
    for word in found:
        defines = (each for path in cpp.catalogue.mentioning(word) for each in cpp.index.cpp(path).defines)
        found += dict.fromkeys(
            each.name for each in defines if word in each.body and each.name not in found and len(found) < MAX_WRAPPERS
        )
    return found[len(words) :]


def blocks_after(machine: Machine, macro: str) -> Iterator[tuple[MacroUse, Function]]:
    """Each use of a macro that a block follows, written out or through one of the tree's own macros."""
    cpp = machine.cpp
    written = [(use, cpp.index.cpp(use.path)) for use in cpp.catalogue.uses(macro)]
    wrapped = [machine.generated(use) for name in wrappers(cpp, [macro]) for use in cpp.catalogue.uses(name)]
    for use, facts in written + [(inner, made) for made in wrapped for inner in made.uses if inner.name == macro]:
        if use.function is not None and use.arguments:
            yield use, facts.functions[use.function]


def init_functions(machine: Machine, prefixes: tuple[str, ...], creating: Sequence[str]) -> list[Function]:
    """The functions that CPython would call to make a module, then any others that make one."""
    cpp = machine.cpp
    keys = [key for prefix in prefixes for key in cpp.index.all_keys(prefix)]
    found = [fact for key in keys for fact in cpp.catalogue.named(key) if isinstance(fact, Function) and fact.body]
    for name in wrappers(cpp, [*prefixes, "PyMODINIT_FUNC", *creating]):
        made = (function for use in cpp.catalogue.uses(name) for function in machine.generated(use).functions)
        found += (function for function in made if function.name.startswith(prefixes))
    # One that calls another is only an alias.
    found.sort(key=lambda function: any(cpp.bodies.mentions(function, prefix) for prefix in prefixes))
    return list(dict.fromkeys([*found, *(function for word in creating for function in cpp.mentioning(word))]))


def macro_argument(cpp: CppResolver, use: MacroUse) -> str:
    """The module's name in a macro such as `PYBIND11_MODULE`.

    If that is itself a macro which nothing defines, it stands for the name of the build's target.
    """
    name = cpp.bodies.expanded(use.arguments[0], use.path, use.line)
    targets = cpp.includes.builds.modules(use.path) if re.fullmatch(r"[A-Z][A-Z0-9_]+", name) else []
    return min((each.module for each in targets), key=len, default=name)


def submodule(machine: Machine, parent: Exported, name: str, place: Place, condition: str) -> Exported:
    made = parent.child(name)
    if made is None:
        made = Exported("module", name, parent.mechanism, place)
        machine.loose.append(made)
        parent.add(name, Member(kind="class", mechanism=parent.mechanism, place=place, condition=condition, holds=made))
    return made


def imported(machine: Machine, dotted: str, place: Place) -> Exported:
    """The module that native code imports by name: one of the tree's extensions, a part of one, or a Python module."""
    parts = dotted.split(".")
    for length in range(len(parts), 0, -1):
        named = [
            each
            for each in machine.modules
            if each.mechanism != IMPORTED and each.name.rpartition(".")[2] == parts[length - 1]
        ]
        for module in machine.cpp.nearness.nearest(place.path, named, lambda each: each.place.path)[:1]:
            for part in parts[length:]:
                module = submodule(machine, module, part, place, "")
            return module
    known = next((each for each in machine.modules if each.name == dotted), None)
    if known is None:
        machine.modules.append(known := Exported("module", dotted, IMPORTED, place))
    return known
