"""The types that all front ends share: frames, their edges and stops, and native objects as Python sees them."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal, Protocol
from zlib import crc32

from msgspec import Struct, msgpack, structs

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind, StopReason, Symbol
from valhalla_audit.model.operators import Purpose
from valhalla_audit.templates.registries import ANY_BACKEND

SHORT_LINES = 4  # at most `facts.cpp.schema.LONG_FUNCTION`
INHERITED = "*"  # as the `dtypes` of an edge: those of the caller
OWN_BITS = 40  # the low bits of a frame's number, which tell it from the other frames with the same home


class Device(Struct, frozen=True, array_like=True):
    """The back end that a registration or an edge applies to.

    `variant` is the label of a special case: of a declared back end, or one that no template declares.
    """

    backend: str = ""
    variant: str = ""

    @property
    def is_specific(self) -> bool:
        return self.backend not in ("", ANY_BACKEND)


class Traits(Struct, frozen=True, array_like=True):
    """What a search can tell of a frame without expanding it. A registration has a `purpose` and a `device`.

    Code that is compiled for a device has that back end's label in `compiled_for`.
    """

    purpose: Purpose | None = None
    device: Device | None = None
    is_short: bool = False
    compiled_for: str = ""
    is_helper: bool = False  # device code that returns a value, and so is no kernel


class Identity(Struct, frozen=True):
    """What identifies a frame across runs. Frames with equal keys expand alike while the same inputs hold.

    `key` can be encoded. Frames with one `home`, usually a file, are stored together, and those of one symbol and one
    `subject` count against one limit. `inputs` are what the frame's context depends on, and `cites` the files whose
    lines are in its key. A frame that `is_definition` is one that `FrontEnd.definitions` gives.
    """

    key: object
    home: str
    subject: str = ""
    is_definition: bool = False
    inputs: tuple[int, ...] = ()
    cites: tuple[str, ...] = ()

    @property
    def number(self) -> int:
        """The frame's number: a hash of 63 bits, of which the highest stand for the home."""
        own = int.from_bytes(blake2b(msgpack.encode(self.key), digest_size=OWN_BITS // 8).digest())
        return crc32(self.home.encode(errors="replace")) >> (OWN_BITS - 31) << OWN_BITS | own


class Frame(Protocol):
    """A symbol in one calling context. Frames are hashable, and equal frames expand alike."""

    @property
    def symbol(self) -> Symbol: ...

    @property
    def traits(self) -> Traits: ...

    def identity(self) -> Identity: ...

    def expand(self) -> Expansion: ...


class FrontEnd(Protocol):
    """The resolver of one language. It meets the others only in frames, and in the `Natives` that it offers or uses."""

    def definitions(self, path: str) -> Sequence[Frame]:
        """A frame for each function and class of a file, with no particular caller."""

    def entries(self, name: str) -> list[Frame]:
        """What a name, or the end of one, may mean."""

    def at(self, path: str, line: int) -> Frame | None:
        """The innermost definition round a line of one of its files."""


class Catch(Struct, frozen=True):
    """A handler of a `try`; `type` is empty for `catch (...)`.

    It `raises` when it sets a Python exception, which `python` names if that is known, and `passes` when it rethrows.
    """

    type: str
    python: str
    raises: bool
    passes: bool
    step: Step | None  # none for a binding library's own


class FrameEdge(Struct, frozen=True):
    """A resolved call from one frame to another, which becomes an `Edge` in a chain.

    The fields are those of `Edge`. `catches` are the handlers around the call, innermost first.
    """

    target: Frame
    kind: EdgeKind
    confidence: Confidence
    path: str
    line: int
    token: str
    condition: str = ""
    via: tuple[Step, ...] = ()
    catches: tuple[Catch, ...] = ()
    devices: tuple[Device, ...] = ()  # on which a registration's edge applies
    handed: Literal["", "method", "kernel"] = ""  # the target runs later: a framework calls it, or it is launched
    turn: Literal["", "forward", "backward"] = ""  # of a call with a gradient, whose backward step runs other code
    dtypes: tuple[str, ...] = ()  # the element types for which it instantiates a template


class FrameStop(Struct, frozen=True):
    """A call that cannot be followed, which becomes a `Stop` in a chain. The fields are those of `Stop`.

    Where its line does not show the name, `token` and `via` are the witness for an edge into a mounted tree.
    """

    name: str
    reason: StopReason
    path: str
    line: int
    detail: str = ""
    candidates: tuple[Step, ...] = ()
    devices: tuple[Device, ...] = ()
    through_value: bool = False  # the callee is whatever a variable holds, so the name says nothing of it
    token: str = ""
    via: tuple[Step, ...] = ()


class Thrown(Struct, frozen=True):
    """A place that throws a C++ exception; `type` is qualified where the tree defines it, and empty when unknown."""

    type: str
    path: str
    line: int
    condition: str = ""
    bases: tuple[str, ...] = ()
    foreign: bool = False  # it comes from a library outside the tree, so not all of its bases are known
    catches: tuple[Catch, ...] = ()


class Expansion(Struct):
    """What one frame does, in source order.

    An operator has the `gradients` that build its backward step. It `is_composite` when, on some back end, that step
    comes from the operators that it is written with.
    """

    edges: list[FrameEdge] = []
    stops: list[FrameStop] = []
    throws: list[Thrown] = []
    gradients: list[Frame] = []
    is_composite: bool = False


class FixedFrame(Struct, frozen=True, cache_hash=True):
    """A frame whose edges are known when it is made."""

    symbol: Symbol
    edges: tuple[FrameEdge, ...] = ()
    stops: tuple[FrameStop, ...] = ()

    @property
    def traits(self) -> Traits:
        return Traits(is_short=self.symbol.end_line - self.symbol.line < SHORT_LINES)

    def identity(self) -> Identity:
        edges = [(edge.target.identity().number, *structs.astuple(edge)[1:]) for edge in self.edges]
        path, inner = self.symbol.path, [each for edge in self.edges for each in edge.target.identity().cites]
        return Identity(
            (self.symbol, edges, self.stops), path, cites=(path, *(edge.path for edge in self.edges), *inner)
        )

    def expand(self) -> Expansion:
        return Expansion(list(self.edges), list(self.stops))


def frames_among(targets: Sequence[Frame | FrameEdge | FrameStop]) -> list[Frame]:
    return [each.target if isinstance(each, FrameEdge) else each for each in targets if not isinstance(each, FrameStop)]


def gathered(frames: Sequence[Frame]) -> Frame:
    """One frame for several definitions of one name, with an `overload` edge to each."""
    if len(frames) == 1:
        return frames[0]
    first = frames[0].symbol
    last = first.name.replace("::", ".").rpartition(".")[2]
    edges = (
        FrameEdge(f, "overload", "possible", f.symbol.path, f.symbol.line, last, f.symbol.condition) for f in frames
    )
    return FixedFrame(structs.replace(first, condition="", note=f"{len(frames)} definitions"), tuple(edges))


class Native(Protocol):
    """An object that native code gives to Python. Hashable. A class and its instances have the same attributes."""

    @property
    def name(self) -> str:
        """The dotted Python name; for an instance, that of its class."""

    @property
    def kind(self) -> Literal["module", "class", "instance", "function", "property", "constant"]: ...

    def attribute(self, name: str) -> Native | None:
        """A member, inherited ones included."""

    def names(self) -> Sequence[str]:
        """The members' names, for a star import."""

    def taking(self, count: int) -> Native:
        """This object, for a call that is known to have `count` arguments. That may narrow its overloads."""

    def enter(self, store: bool = False) -> Sequence[Frame | FrameEdge | FrameStop]:
        """What runs on a call: a function's overloads, a class's binding, a property's getter (or its setter).

        Of an edge, only the target, the confidence and the steps count; the call gives it its place.
        """

    def result(self) -> Native | None:
        """What a call gives, where that is known: an instance of a bound class."""


class Natives(Protocol):
    """The native side, as the Python resolver sees it."""

    def module(self, dotted: str) -> Native | None:
        """The extension module, or sub-module of one, that an absolute import names."""

    def loaded(self, owner: str, method: str) -> Sequence[Native]:
        """The modules that a method compiles on first use and returns, on an object of the class with this name."""

    def named(self, dotted: str) -> Native | None:
        """The bound module or class that has this name as its own."""

    def c_function(self, name: str) -> Sequence[Frame]:
        """The definitions that a shared library would export under this unmangled name."""

    def declared(self, path: str, header: str, name: str) -> Native | None:
        """What a Cython file says that a header declares under a name."""

    def cython_source(self, dotted: str) -> str:
        """The file from which Cython compiles a module; empty when there is none."""

    def cython_name(self, path: str) -> str:
        """The dotted name of the module that Cython compiles from a file; empty when that is not known."""

    def unread(self, dotted: str) -> str:
        """The language of an extension that the tree builds from code that is not read; empty for any other."""
