"""What every resolver offers to the chain search, and what the native side offers to Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct, structs

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind, StopReason, Symbol


class Frame(Protocol):
    """A symbol in one calling context. Frames are hashable, and equal frames expand alike."""

    @property
    def symbol(self) -> Symbol: ...

    def expand(self) -> Expansion: ...


class Catch(Struct, frozen=True):
    """A handler of a `try`; `type` is empty for `catch (...)`.

    It `raises` when it sets a Python exception, which `python` names if that is known, and `passes` when it rethrows.
    """

    type: str
    python: str
    raises: bool
    passes: bool
    step: Step | None  # none for a binding library's own


class Hop(Struct, frozen=True):
    """An edge to be. The fields are those of `Edge`, and the handlers around the call, innermost first."""

    target: Frame
    kind: EdgeKind
    confidence: Confidence
    path: str
    line: int
    token: str
    condition: str = ""
    via: tuple[Step, ...] = ()
    catches: tuple[Catch, ...] = ()


class Halt(Struct, frozen=True):
    """A stop to be. The fields are those of `Stop`."""

    name: str
    reason: StopReason
    path: str
    line: int
    detail: str = ""
    candidates: tuple[Step, ...] = ()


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
    """What one frame does, in source order."""

    hops: list[Hop] = []
    halts: list[Halt] = []
    throws: list[Thrown] = []


class Fixed(Struct, frozen=True, cache_hash=True):
    """A frame whose hops are known when it is made."""

    symbol: Symbol
    hops: tuple[Hop, ...] = ()
    halts: tuple[Halt, ...] = ()

    def expand(self) -> Expansion:
        return Expansion(list(self.hops), list(self.halts))


def gathered(frames: Sequence[Frame]) -> Frame:
    """One entry for several definitions of one name."""
    if len(frames) == 1:
        return frames[0]
    first = frames[0].symbol
    last = first.name.replace("::", ".").rpartition(".")[2]
    hops = (Hop(f, "overload", "possible", f.symbol.path, f.symbol.line, last, f.symbol.condition) for f in frames)
    return Fixed(structs.replace(first, condition="", note=f"{len(frames)} definitions"), tuple(hops))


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

    def enter(self, store: bool = False) -> Sequence[Frame | Halt]:
        """What runs on a call: a function's overloads, a class's binding, a property's getter (or its setter)."""

    def result(self) -> Native | None:
        """What a call gives, where that is known: an instance of a bound class."""


class Natives(Protocol):
    """The native side, as the Python resolver sees it."""

    def module(self, dotted: str) -> Native | None:
        """The extension module, or sub-module of one, that an absolute import names."""

    def c_function(self, name: str) -> Sequence[Frame]:
        """The definitions that a shared library would export under this unmangled name."""
