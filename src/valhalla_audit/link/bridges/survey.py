"""Run all the set-up code of a tree, and list what it binds under each dotted name."""

from collections.abc import Callable, Sequence

from msgspec import structs

from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.bridges import extensions
from valhalla_audit.link.bridges.boost import Boost
from valhalla_audit.link.bridges.bound_code import bound
from valhalla_audit.link.bridges.cpython import CPython
from valhalla_audit.link.bridges.listed import ListedCallables
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.pybind import Pybind
from valhalla_audit.link.bridges.records import BindingRecord, BindingTable, Owner, type_key
from valhalla_audit.link.bridges.swig import Swig
from valhalla_audit.link.bridges.translators import Translators
from valhalla_audit.link.bridges.uncalled import run_uncalled
from valhalla_audit.link.bridges.values import Exported, Member
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Where
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import UNEXPORTED, UNKNOWN_MODULE, UNKNOWN_NAME, Binding
from valhalla_audit.model.condition import conjoin, disjoin


def survey(cpp: CppResolver, import_names: Callable[[str], Sequence[str]]) -> BindingTable:
    """The table of all of a tree's bindings.

    `import_names` gives the dotted names under which the tree's Python imports an extension, best first.
    """
    machine = Machine(cpp)
    translators = Translators(cpp)
    pybind = Pybind(machine, translators)
    machine.libraries = [Boost(machine, pybind), pybind, CPython(machine), Swig(machine), ListedCallables(machine)]
    for library in machine.libraries:
        library.start()
    run_uncalled(machine)
    for library in machine.libraries:
        library.finish()
    listing = _Listing(cpp)
    aliases: dict[str, str] = {}
    own: list[str] = []
    for module in machine.modules:
        names = _names(cpp, module, import_names)
        if module.mechanism != extensions.IMPORTED:
            aliases |= dict.fromkeys(names, names[0])
            own.append(names[0])
        listing.add(module, names[0])
    aliases |= {name: name for name in own}  # no module's other name hides a module
    for loose in machine.loose:
        if loose not in listing.names and loose.members and loose.name:
            listing.add(
                loose, loose.name if loose.kind == "module" else f"{UNEXPORTED}.{loose.name.rpartition('.')[2]}"
            )
    gaps = sorted({(fact.path, gap) for fact, gap in machine.gaps.items()}.union(machine.gaps_elsewhere))
    return BindingTable(listing.entries(), listing.owners(), aliases, translators.table(listing.names), gaps)


def _names(cpp: CppResolver, module: Exported, import_names: Callable[[str], Sequence[str]]) -> list[str]:
    if module.mechanism == extensions.IMPORTED or module.name == UNKNOWN_MODULE:
        return [module.name]
    last = module.name.rpartition(".")[2]
    targets = cpp.includes.builds.modules(module.place.path)
    stated = [name for name in (*(each.module for each in targets), module.name) if name.endswith(f".{last}")]
    # A file that several targets compile is a module under the name that each gives its macro.
    others = [each.module for each in targets if each.module.rpartition(".")[2] in dict(each.defines).values()]
    others = [name for name in others if len(targets) > 1 and name.rpartition(".")[2] != last]
    if any(each.is_loaded and each.module == last for each in targets):
        return list(dict.fromkeys([last, *others]))  # no import finds it
    imported = list(import_names(last))
    # Where two packages each have an extension of this name, the build or the source's folder says whose this is.
    folders = module.place.path.split("/")
    packages = {name.partition(".")[0] for name in stated if name in imported} or set(folders[:1])
    imported = [name for name in imported if name.partition(".")[0] in packages] or imported
    own = [*(name for name in stated if name in imported), *imported, *stated] or [last]
    return list(dict.fromkeys([*own, *others]))


class _Listing:
    def __init__(self, cpp: CppResolver) -> None:
        self.names: dict[Exported, str] = {}
        self._cpp = cpp
        self._members: list[tuple[Exported, str, Member, str, str]] = []

    def add(self, root: Exported, name: str) -> None:
        """Name everything under an object, each by its shortest path; further paths are aliases."""
        self.names.setdefault(root, name)
        pending = [(root, root.condition)]
        for owner, outer in pending:
            for attribute, members in owner.members.items():
                for member in members:
                    condition = conjoin(outer, member.condition)
                    if not self._cpp.catalogue.configuration.allows(condition):
                        continue
                    self._members.append((owner, attribute, member, condition, root.place.path))
                    held = member.holds
                    if (
                        held
                        and held not in self.names
                        and member.kind != "constant"
                        and held.mechanism != extensions.IMPORTED
                    ):
                        self.names[held] = self._dotted(owner, attribute)
                        pending.append(
                            (held, disjoin(*(conjoin(outer, m.condition) for m in members if m.holds is held)))
                        )

    def _dotted(self, owner: Exported, attribute: str) -> str:
        return attribute if attribute == UNKNOWN_NAME else f"{self.names[owner]}.{attribute}"

    def entries(self) -> list[BindingRecord]:
        merged: dict[tuple[Binding, str], BindingRecord] = {}
        for owner, attribute, member, condition, module_path in self._members:
            entry = self._entry(owner, attribute, member, condition, module_path)
            key = (structs.replace(entry.row, condition=""), module_path)
            if known := merged.get(key):
                row = structs.replace(entry.row, condition=disjoin(known.row.condition, condition))
                entry = structs.replace(entry, row=row, targets=tuple(dict.fromkeys(known.targets + entry.targets)))
            merged[key] = entry
        return sorted(merged.values(), key=lambda entry: (entry.row, entry.module_path))

    def _entry(
        self, owner: Exported, attribute: str, member: Member, condition: str, module_path: str
    ) -> BindingRecord:
        cpp, held = self._cpp, member.holds
        code, setter = (bound(cpp, each, owner.type, member.place) for each in (member.code, member.setter))
        named = code if code.symbol else setter
        symbol, place = named.symbol or member.symbol, named.place
        if held and held.type and member.kind != "constant":
            symbol = str(held.type)
            place = Place(held.type.cls.path, held.type.cls.line) if held.type.cls else self._enum_place(held)
        elif held and held.kind == "class" and member.kind != "constant" and held.place.line:
            place = held.place
        row = Binding(
            self._dotted(owner, attribute), member.kind, symbol, member.mechanism, member.place.path,
            member.place.line, place.path if place else "", place.line if place else 0, condition,
            (member.doc or (held.doc if held and member.kind != "constant" else "")).strip(),
        )  # fmt: skip
        holds = self.names.get(held, "") if held else ""
        twins = named.twins if place is named.place else ()
        return BindingRecord(
            row, tuple(code.targets), tuple(setter.targets), code.candidates, holds, module_path, twins
        )

    def _enum_place(self, held: Exported) -> Place | None:
        assert held.type
        found = self._cpp.names.lookup(type_name(f"::{held.type.name}"), Where(held.place.path), types=True).facts
        return Place(found[0].path, found[0].line) if found and held.type.kind == "enum" else None

    def owners(self) -> list[Owner]:
        by_type = {each.type.plain(): name for each, name in self.names.items() if each.type}

        def bases(of: Exported) -> tuple[str, ...]:
            found = (
                self.names.get(base) if isinstance(base, Exported) else by_type.get(base.plain()) for base in of.bases
            )
            return tuple(name for name in found if name and name != self.names[of])

        return [
            Owner(name, each.kind, type_key(self._cpp, each.type) if each.type else None, bases(each))
            for each, name in self.names.items()
        ]
