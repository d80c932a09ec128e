"""The callable objects that a build adds to an extension from a table in one of its scripts, as a template says."""

from collections.abc import Iterator

from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.python import schema as py
from valhalla_audit.link.bridges.machine import Machine
from valhalla_audit.link.bridges.records import GENERATED
from valhalla_audit.link.bridges.run import UNHANDLED, SetUpCall, Unhandled
from valhalla_audit.link.bridges.values import Declaration, Member
from valhalla_audit.model.anchors import Place
from valhalla_audit.templates.python import Listed as Rule


class ListedCallables:
    words = ()

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def start(self) -> None:
        """There is no set-up code."""

    def call(self, call: SetUpCall) -> Unhandled:
        return UNHANDLED

    def finish(self) -> None:
        machine, catalogue = self._machine, self._machine.cpp.catalogue
        for rule in machine.cpp.plan.settings.python.listed:
            modules = [each for each in machine.modules if each.name.rpartition(".")[2] == rule.module]
            of = next((each for each in machine.loose if each.kind == "class" and each.name == rule.type), None)
            for name, place in self._keys(rule) if modules else ():
                named = (fact for each in rule.runs for fact in catalogue.named(each.replace("{}", name)))
                functions = tuple(each for each in named if isinstance(each, Function) and each.body)
                code = Declaration(functions) if functions else None
                for module in modules:
                    module.add(
                        name,
                        Member(kind="constant", mechanism=GENERATED, place=place, condition="", code=code, holds=of),
                    )

    def _keys(self, rule: Rule) -> Iterator[tuple[str, Place]]:
        index = self._machine.cpp.index
        for path in (each for each in index.mentioning(rule.table) if f"/{each}".endswith(f"/{rule.path}")):
            for statement in index.python(path).body:
                match statement:
                    case py.Assign([py.Name(name)], py.Dictionary(pairs), line) if name == rule.table:
                        rows = index.snapshot.text(path).decode().split("\n")
                        for key in (key.value for key, _ in pairs if isinstance(key, py.Constant)):
                            spelt = (
                                at
                                for at in range(line, len(rows) + 1)
                                if rows[at - 1].lstrip()[1:].startswith((f"{key}'", f'{key}"'))
                            )
                            line = next(spelt, line)
                            yield str(key), Place(path, line)
