"""Find where extension modules start, and what they are called."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from valhalla_audit.facts.cpp.schema import Function, MacroUse
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.values import Exported, Member
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.model.anchors import Place
from valhalla_audit.source.snapshot import BUILD_SCRIPTS
from valhalla_audit.source.tree import UnreadableError
from valhalla_audit.syntax.expansion import ExpansionLimitError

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


def init_functions(machine: Machine, prefix: str, creating: Sequence[str]) -> list[Function]:
    """The functions that CPython would call to make a module, then any others that make one."""
    cpp = machine.cpp
    keys = sorted(cpp.index.all_keys(prefix))
    found = [fact for key in keys for fact in cpp.catalogue.named(key) if isinstance(fact, Function) and fact.body]
    for name in wrappers(cpp, [prefix, "PyMODINIT_FUNC", *creating]):
        found += (
            f for use in cpp.catalogue.uses(name) for f in machine.generated(use).functions if f.name.startswith(prefix)
        )
    found.sort(key=lambda function: cpp.bodies.mentions(function, prefix))  # one that calls another is only an alias
    return list(dict.fromkeys([*found, *(function for word in creating for function in cpp.mentioning(word))]))


def macro_argument(cpp: CppResolver, use: MacroUse) -> str:
    """A module macro's first argument. One that only the build defines is looked for in the build's files."""
    literals = cpp.bodies.literals
    try:
        name = literals.restore(cpp.bodies.expander(use.path).expand(literals.extract(use.arguments[0]), use.line))
    except ExpansionLimitError:
        name = use.arguments[0]
    return (built_name(cpp, use.path, name) or name) if re.fullmatch(r"[A-Z][A-Z0-9_]+", name) else name


def built_name(cpp: CppResolver, source: str, macro: str = "") -> str:
    """The name that CMake, Meson or setuptools builds a source file under, dotted where the build says so."""
    snapshot, folders = cpp.index.snapshot, source.split("/")[:-1]
    others = (path for path in (cpp.catalogue.mentioning(macro) if macro else ()) if path != source)
    is_alone = not any(macro in use.arguments for path in others for use in cpp.index.cpp(path).uses)
    for depth in range(len(folders), -1, -1):
        for script in BUILD_SCRIPTS:
            path = "/".join([*folders[:depth], script])
            with suppress(UnreadableError):
                text = snapshot.text(path).decode() if cpp.index.has_file(path) else ""
                if name := _name_in(text, source.rpartition("/")[2], macro, is_alone):
                    return name
    return ""


_TARGET = re.compile(
    r"""(?:_add_module|extension_module|Extension)\s*\(\s*(?:name\s*=\s*)?["']?([A-Za-z_][\w.]*)["']?[\s,]"""
)


def _name_in(script: str, file: str, macro: str, is_alone: bool) -> str:
    """A macro that the file is alone in using may have several values, for builds of it that differ in their flags."""
    script = re.sub(r"(?m)^\s*#.*", "", script)
    given = re.findall(rf"""(?:\b|-D){macro}["']?\s*[=,]\s*["']?([A-Za-z_]\w*)""", script) if macro else []
    if given and (is_alone or len(set(given)) == 1):
        return str(given[0])
    targets = list(_TARGET.finditer(script))
    ends = [each.start() for each in targets[1:]] + [len(script)]
    naming = [each[1] for each, end in zip(targets, ends, strict=False) if file in script[each.end() : end]]
    names = set(naming or (each[1] for each in targets if not given))
    return names.pop() if len(names) == 1 else ""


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
