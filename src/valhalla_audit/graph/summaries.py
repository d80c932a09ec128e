"""What a frame does, in a form that is stored: its callees go by their numbers, so their lines may move."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable

from msgspec import Raw, Struct, msgpack
from msgspec.structs import astuple

from valhalla_audit.index.reads import Input, Read, Recorder
from valhalla_audit.link.frames import Catch, Device, Expansion, Frame, FrameEdge, FrameStop, Identity, Thrown, Traits
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind, Symbol
from valhalla_audit.model.errors import ValhallaError


class _Link(Struct, array_like=True, gc=False):
    """A `FrameEdge`, field for field."""

    target: int
    kind: EdgeKind
    confidence: Confidence
    path: str
    line: int
    token: str
    condition: str
    via: tuple[Step, ...]
    catches: tuple[Catch, ...]
    devices: tuple[Device, ...]
    handed: str
    turn: str
    dtypes: tuple[str, ...]


class _Body(Struct, array_like=True, gc=False):
    links: list[_Link]
    stops: list[FrameStop]
    throws: list[Thrown]
    gradients: list[int]
    is_composite: bool


class _Head(Struct, array_like=True, gc=False):
    symbol: Symbol
    traits: Traits


class Summary(Struct, array_like=True, gc=False):
    """Each half is decoded when it is wanted, since most frames are only ever looked at as callees."""

    head: Raw
    body: Raw

    def described(self) -> tuple[Symbol, Traits]:
        head = _HEAD.decode(self.head)
        return head.symbol, head.traits

    def expansion(self, frame_of: Callable[[int], Frame]) -> Expansion:
        body = _BODY.decode(self.body)
        edges = [FrameEdge(frame_of(link.target), *astuple(link)[1:]) for link in body.links]
        return Expansion(edges, body.stops, body.throws, list(map(frame_of, body.gradients)), body.is_composite)


_HEAD, _BODY, _MANY = msgpack.Decoder(_Head), msgpack.Decoder(_Body), msgpack.Decoder(dict[int, Summary])


def expanded(frame: Frame) -> Expansion:
    """A fault in reading one function is a stop there, and does not end the reading of a whole tree."""
    try:
        return frame.expand()
    except (ValhallaError, OSError, MemoryError):
        raise
    except Exception as error:
        if os.environ.get("VALHALLA_TRACEBACK"):
            raise
        symbol, detail = frame.symbol, f"Valhalla failed to read it ({type(error).__name__})"
        return Expansion([], [FrameStop(symbol.name, "budget", symbol.path, symbol.line, detail)])


def summarise(frame: Frame, expansion: Expansion, number_of: Callable[[Frame], int]) -> Summary:
    links = [(number_of(edge.target), *astuple(edge)[1:]) for edge in expansion.edges]
    gradients = list(map(number_of, expansion.gradients))
    body = links, expansion.stops, expansion.throws, gradients, expansion.is_composite
    return Summary(Raw(msgpack.encode((frame.symbol, frame.traits))), Raw(msgpack.encode(body)))


def note_lines(recorder: Recorder, identity: Identity, expansion: Expansion, callees: list[Identity]) -> None:
    """Make a summary rest on its context, and on every file whose line numbers are in it."""
    steps = [step for edge in expansion.edges for step in edge.via]
    steps += [step for stop in expansion.stops for step in (*stop.candidates, *stop.via)]
    catches = [catch for each in expansion.edges for catch in each.catches]
    catches += [catch for each in expansion.throws for catch in each.catches]
    steps += [catch.step for catch in catches if catch.step]
    paths = {step.path for step in steps}.union(identity.cites, *(each.cites for each in callees))
    paths.update([each.path for each in expansion.edges], [each.path for each in expansion.stops])
    recorder.current.add(Read(identity.inputs))
    for path in paths:
        recorder.note(Input.TEXT, path)


def pack(summaries: dict[int, Summary]) -> bytes:
    return zlib.compress(msgpack.encode(summaries), 1)


def unpack(data: bytes) -> dict[int, Summary]:
    return _MANY.decode(zlib.decompress(data))
