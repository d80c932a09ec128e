"""The part of each summary that searches of the whole graph need, as rows of fixed width."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from enum import IntEnum
from hashlib import blake2b
from zlib import crc32

from msgspec import Struct, msgpack

from valhalla_audit.link.frames import INHERITED, Expansion, Frame, FrameEdge, FrameStop, Identity
from valhalla_audit.model.chain import Role
from valhalla_audit.model.condition import conjoin

ROLES: tuple[Role, ...] = ("python", "glue", "registry", "cpp", "kernel")

# Names, paths and conditions stand as their checksums. `edges` and `stops` count a node's rows in those tables.
NODE = [("number", "q"), ("symbol", "q"), *((name, "I") for name in "name path line end_line group".split())]  # noqa: SIM905
NODE += [("edges", "I"), ("stops", "I"), ("role", "B")]
EDGE = [("target", "q"), ("condition", "I"), ("flags", "B")]
STOP = [("name", "I"), ("site", "I"), ("flags", "B")]
_NODE, _EDGE, _STOP = (struct.Struct("<" + "".join(code for _, code in table)) for table in (NODE, EDGE, STOP))


class EdgeFlag(IntEnum):
    POSSIBLE = 1
    GRADIENT = 2  # from an operator to what builds its backward step, which a forward trace does not take
    TO_DEFINITION = 4
    TO_KERNEL = 8  # the target is registered as one, or launched
    GENERIC = 16  # the target is instantiated for the element types of the source


class StopFlag(IntEnum):
    HIDING = 1  # its target may be in the tree
    NAMELESS = 2  # it goes through a value, so its name says nothing of its target
    CANDIDATE = 4  # a further row of the same stop, under the name of one of its candidates


class Shape(Struct, array_like=True, gc=False):
    """Some frames of one home. `blob` is the key of their summaries; `kernels` has each one's back ends.

    `instances` has the callers that instantiate a callee for an element type.
    """

    blob: str = ""
    nodes: bytes = b""
    edges: bytes = b""
    stops: bytes = b""
    conditions: list[str] = []
    kernels: list[tuple[int, str]] = []
    instances: list[tuple[int, int, str]] = []
    compiled: list[tuple[int, bool]] = []  # the Python that is compiled for a device, and whether it is a helper


def checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def last_name(name: str) -> str:
    return name.rpartition("::")[2].rpartition(".")[2]


class Shaping:
    """Gathers the rows of one `Shape`."""

    def __init__(self) -> None:
        self._nodes, self._edges, self._stops = bytearray(), bytearray(), bytearray()
        self._conditions: dict[str, None] = {}
        self._kernels: dict[tuple[int, str], None] = {}
        self._instances: dict[tuple[int, int, str], None] = {}
        self._compiled: list[tuple[int, bool]] = []

    def add(self, frame: Frame, expansion: Expansion, identify: Callable[[Frame], tuple[int, Identity]]) -> None:
        symbol, (number, identity) = frame.symbol, identify(frame)
        edges: dict[tuple[int, int, int], None] = {}
        for edge in expansion.edges:
            target, callee = identify(edge.target)
            condition = conjoin(symbol.condition, edge.condition, edge.target.symbol.condition)
            backends = kernel_backends(frame, edge)
            flags = (edge.confidence == "possible") | EdgeFlag.TO_DEFINITION * callee.is_definition
            flags |= EdgeFlag.GENERIC * (edge.dtypes == (INHERITED,))
            edges[target, checksum(condition), flags | EdgeFlag.TO_KERNEL * (backends is not None)] = None
            self._conditions[condition] = None
            if backends:
                self._kernels.update(dict.fromkeys((target, each) for each in sorted(backends)))
            if edge.dtypes:
                self._instances.update(dict.fromkeys((number, target, d) for d in edge.dtypes if d != INHERITED))
        if symbol.role == "python" and frame.traits.compiled_for:
            self._compiled.append((number, frame.traits.is_helper))
        for target, callee in map(identify, expansion.gradients):
            edges[target, 0, EdgeFlag.GRADIENT | EdgeFlag.TO_DEFINITION * callee.is_definition] = None
        stops = dict.fromkeys(row for stop in expansion.stops for row in _stop_rows(stop, symbol.role))
        self._nodes += _NODE.pack(
            number, int.from_bytes(blake2b(msgpack.encode(symbol), digest_size=8).digest()) >> 1,
            checksum(last_name(symbol.name)), checksum(symbol.path), symbol.line, symbol.end_line,
            checksum(f"{symbol.path} {symbol.name} {identity.subject}"), len(edges), len(stops),
            ROLES.index(symbol.role),
        )  # fmt: skip
        self._edges += b"".join([_EDGE.pack(*row) for row in edges])
        self._stops += b"".join([_STOP.pack(*row) for row in stops])

    def shape(self) -> Shape:
        rows = bytes(self._nodes), bytes(self._edges), bytes(self._stops)
        return Shape(
            "", *rows, list(filter(None, self._conditions)), list(self._kernels), list(self._instances), self._compiled
        )


def kernel_backends(frame: Frame, edge: FrameEdge) -> set[str] | None:
    """A function is a kernel by being registered or handed over as one, which only the way to it shows."""
    if frame.traits.purpose == "kernel" and not edge.target.traits.purpose and edge.handed != "method":
        return {device.backend for device in edge.devices if device.is_specific} or None
    return {device.backend for device in edge.devices} if edge.handed == "kernel" else None


def stop_flags(stop: FrameStop, role: Role) -> int:
    """Python's stop at a module that the tree builds, but that is not read, says so in its detail."""
    is_hiding = stop.reason != "external" or (role == "python" and bool(stop.detail)) or bool(stop.candidates)
    return StopFlag.HIDING * is_hiding | StopFlag.NAMELESS * (stop.through_value or stop.reason == "budget")


def site_of(stop: FrameStop) -> int:
    return checksum(f"{stop.path}:{stop.line} {stop.name}")


def _stop_rows(stop: FrameStop, role: Role) -> Iterator[tuple[int, int, int]]:
    site, flags, name = site_of(stop), stop_flags(stop, role), last_name(stop.name)
    yield checksum(name), site, flags
    others = {last_name(each.note) for each in stop.candidates} - {name}
    yield from ((checksum(each), site, flags | StopFlag.CANDIDATE) for each in sorted(others))
