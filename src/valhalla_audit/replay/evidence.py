"""What a pack claims about native code, in the form that a run or a binary can be compared with."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from valhalla_audit.locate.binary import Binary, BinarySymbol, CodePlace, is_same_file
from valhalla_audit.locate.demangled import LAMBDA, comparable
from valhalla_audit.model.chain import Chain, Edge, Node, Stop
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.lifecycle import Allocation
from valhalla_audit.pack.chain_file import read_chains
from valhalla_audit.pack.layout import CHAINS, COVERAGE, LIFECYCLE
from valhalla_audit.pack.manifest import MANIFEST, decode_manifest, sha256
from valhalla_audit.pack.reader import read_pack
from valhalla_audit.pack.tables import read_table
from valhalla_audit.templates.schema import Template

T = TypeVar("T")

_HEADER = re.compile(r"\.(?:h\w*|cuh)$")
_RUNTIME = re.compile(r"(?:ld-|lib(?:c|m|dl|rt|pthread)[.-]|(?:lib)?python\d|[bd]ash$)")
_HEAD_LINES = 3  # a compiler may date a function from its return type or `template` line, above its name


class ReplayedEdge(NamedTuple):
    source: Node
    target: Node
    edge: Edge


class ReplayedEvidence:
    """The chains of all entries as one graph, whose nodes have no ids, and the rows of `lifecycle.csv`."""

    def __init__(
        self, chains: Iterable[Chain], allocations: Iterable[Allocation] = (), paths: Iterable[str] = ()
    ) -> None:
        self.allocations = list(allocations)
        self.stops: dict[Node, list[Stop]] = defaultdict(list)
        nodes: dict[Node, None] = {}
        edges: dict[tuple[Node, Node], ReplayedEdge] = {}
        for chain in chains:
            by_id = {node.id: msgspec.structs.replace(node, id="", backend="", note="") for node in chain.nodes}
            nodes |= dict.fromkeys(by_id.values())
            for edge in chain.edges:
                ends = by_id[edge.source], by_id[edge.target]
                edges.setdefault(ends, ReplayedEdge(*ends, edge))
            for stop in chain.stops:
                self.stops[by_id[stop.source]].append(stop)
        self.nodes = list(nodes)
        self.edges = list(edges.values())
        classes = {
            replayed.target
            for replayed in self.edges
            if replayed.edge.kind == "construct" and not _is_constructor(replayed.target)
        }
        no_code = classes | {replayed.source for replayed in self.edges if replayed.edge.kind == "overload"}
        self.functions = [node for node in nodes if node.role in ("cpp", "kernel") and node not in no_code]
        self._by_short_name = _grouped((_short(node.name), node) for node in self.functions)
        self._paths = _grouped((path.rpartition("/")[2], path) for path in paths)

    def symbols_in(self, binary: Binary) -> dict[Node, list[BinarySymbol]]:
        """The symbols that bear each function's name, wherever they were compiled from."""
        found = binary.find_all({node.name for node in self.functions})
        return {node: found[node.name] for node in self.functions if node.name in found}

    def functions_at(self, place: CodePlace) -> list[Node]:
        """The functions that a frame can be: by name and line, or by qualified name alone when it has no line."""
        namesakes = self._by_short_name.get(_short(place.name), [])
        if place.line:
            return [node for node in namesakes if holds(node, place.path, place.line)]
        return [node for node in namesakes if comparable(node.name) == place.name and LAMBDA not in place.name]

    def source_path(self, debug_path: str) -> str:
        """The audited file that a compiler's path stands for; empty when there is none."""
        namesakes = self._paths.get(debug_path.rpartition("/")[2], [])
        return max((path for path in namesakes if is_same_file(debug_path, path)), key=len, default="")


class PackOnDisk:
    """A pack on disk. Only the files that are read are checked against its manifest; `verify` checks the rest."""

    def __init__(self, path: Path) -> None:
        self._files = read_pack(path)
        self.manifest = decode_manifest(self._files[MANIFEST])
        try:
            sites = (row | {"release_line": row["release_line"] or "0"} for row in self._table(LIFECYCLE))
            self.evidence = ReplayedEvidence(
                read_chains(self._checked(CHAINS)),
                [msgspec.convert(row, Allocation, strict=False) for row in sites],
                [row["path"] for row in self._table(COVERAGE) if row["status"] != "skipped"],
            )
        except (ValueError, KeyError) as error:
            raise InputError(f"{path} is damaged: {error}", "`valhalla verify` says more") from None

    def memory_settings(self) -> Template:
        """The plan's allocators and releasers alone, so that the rest may come from another release."""
        try:
            settings = self.manifest.plan.get("settings", {})
            return msgspec.convert({key: settings.get(key, []) for key in ("allocator", "releaser")}, Template)
        except (msgspec.ValidationError, AttributeError) as error:
            raise InputError(f"the allocators in the pack's plan cannot be read: {error}") from None

    def _table(self, name: str) -> list[dict[str, str]]:
        return read_table(self._checked(name)) if name in self.manifest.files else []

    def _checked(self, name: str) -> bytes:
        if name not in self._files or sha256(self._files[name]) != self.manifest.files.get(name):
            raise ValueError(f"{name} is not as its manifest lists it")
        return self._files[name]


def holds(node: Node, debug_path: str, line: int) -> bool:
    """Whether a line that the compiler recorded lies within a function."""
    return node.line - _HEAD_LINES <= line <= max(node.end_line, node.line) and is_same_file(debug_path, node.path)


def is_compiled_from(symbol: BinarySymbol, node: Node) -> bool:
    """Whether a symbol with a function's name can be that function, and no other overload or `#if` variant."""
    if LAMBDA in symbol.name and not (symbol.debug_line and "}::operator()" in symbol.signature):
        return False
    if symbol.debug_line:
        return holds(node, symbol.debug_path, symbol.debug_line)
    # A bare C name proves little: a header's function is never exported so, and every process has the runtime's.
    return "(" in symbol.signature or not (_HEADER.search(node.path) or _RUNTIME.match(symbol.library))


def _short(name: str) -> str:
    return comparable(name).rpartition("::")[2]


def _is_constructor(node: Node) -> bool:
    scope, _, name = comparable(node.name).rpartition("::")
    return scope.rpartition("::")[2] == name


def _grouped(pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)
