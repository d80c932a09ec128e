"""A pack's evidence as facts that keep their names when lines move."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from valhalla_audit.model.chain import Chain
from valhalla_audit.model.text import at
from valhalla_audit.pack import layout
from valhalla_audit.verifier.received import Received
from valhalla_audit.witness.closure import closure, members

Facts = dict[str, dict[str, str]]
"""What is said of each thing, by the name that it goes by."""

_BINDINGS = "evidence/api_mapping.csv"
# What these hold changes with every line that is added, or is compared in a form of its own.
_APART = {layout.ANCHORS, layout.UNWITNESSED, layout.COVERAGE, layout.API_REACH, _BINDINGS, "evidence/census.csv"}
_PASSING = re.compile(r"(?:^|_)line$|^(?:commit|excerpt|step)$")
_LINE_NUMBERS = re.compile(r"(?:(?<=\bline )|(?<=\blines )|(?<=\w:))\d+(?:(?:-|, | to | and )\d+)*\b")


class ComparableEvidence:
    """A part that a pack does not have, for its format or for `--quick`, is None."""

    def __init__(self, pack: Received) -> None:
        self.pack = pack

    def findings(self) -> tuple[Facts, dict[str, str]]:
        """By fingerprint; and how to speak of each."""
        facts, labels = {}, {}
        for each in self.pack.findings:
            said = {"verdict": each.verdict, "confidence": each.confidence, "severity": each.severity}
            facts[each.fingerprint] = said | {"waiver": each.waiver, "message": unnumbered(each.message)}
            labels[each.fingerprint] = ": ".join(filter(None, (at(each.path, each.line), each.rule, each.message)))
        return facts, labels

    def bindings(self) -> Facts:
        return self._keyed(_BINDINGS, "python_name")

    def coverage(self) -> Facts:
        return self._keyed(layout.COVERAGE, "path")

    def apis(self) -> Facts | None:
        return self._keyed(layout.API_REACH, "python_name") if self.pack.paths else None

    @cached_property
    def kernels(self) -> dict[str, set[str]] | None:
        """Those that each API reaches."""
        if (paths := self.pack.paths) is None:
            return None
        labels = [f"{node.name} ({node.path})" if node.role == "kernel" else "" for node in paths.nodes]
        names = sorted(set(labels) - {""})
        bits = {name: 1 << number for number, name in enumerate(names)}
        own = [bits.get(labels[context.node], 0) for context in paths.contexts]
        below = closure([context.targets for context in paths.contexts], own)
        return {api: {names[number] for number in members(below[start])} for api, start in paths.starts.items()}

    def chains(self) -> Counter[str]:
        return Counter(step for chain in self.pack.chains for step in _steps(chain))

    def other_tables(self) -> set[str]:
        return {path for path in self.pack.files if path.startswith("evidence/") and path.endswith(".csv")} - _APART

    def columns(self, table: str) -> list[str]:
        columns = next(iter(self.pack.table(table)), {})
        return [name for name in columns if not _PASSING.search(name) and (name != "digest" or "coverage" not in table)]

    def rows(self, table: str, columns: list[str]) -> Counter[str]:
        cells = (
            [f"{name}={unnumbered(row[name])}" for name in columns if row.get(name)] for row in self.pack.table(table)
        )
        return Counter(", ".join(each) for each in cells)

    def _keyed(self, table: str, key: str) -> Facts:
        """The rows of one key, such as a function's overloads, are taken together."""
        cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        columns = [name for name in self.columns(table) if name != key]
        for row in self.pack.table(table, key):
            for name in columns:
                cells[row[key]][name].append(unnumbered(row[name]))
        return {name: {column: " | ".join(sorted(each)) for column, each in row.items()} for name, row in cells.items()}


def unnumbered(text: str) -> str:
    return _LINE_NUMBERS.sub("…", text)


def _steps(chain: Chain) -> Iterator[str]:
    names = {node.id: unnumbered(node.name) for node in chain.nodes}
    yield chain.entry
    yield from {f"{chain.entry}: {names.get(e.source)} -> {names.get(e.target)} ({e.confidence})" for e in chain.edges}
    yield from {f"{chain.entry}: {names.get(s.source)} stops at {s.name} ({s.reason})" for s in chain.stops}
