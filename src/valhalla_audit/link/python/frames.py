"""Python's frames."""

from __future__ import annotations

from typing import Protocol

from msgspec import Struct
from msgspec.structs import astuple

from valhalla_audit.link.frames import Expansion, Identity, Traits
from valhalla_audit.link.python.identity import Identities
from valhalla_audit.link.python.interpreter.devices import Devices
from valhalla_audit.link.python.values import Activation, Instance, Trail, Values
from valhalla_audit.model.chain import Symbol


class Tracing(Protocol):
    """What a frame needs of the `Tracer` that made it."""

    devices: Devices
    identities: Identities

    def expand(self, frame: CodeFrame | ClassFrame) -> Expansion: ...


class CodeFrame(Struct, frozen=True, cache_hash=True):
    """A run of a function or of a module's body.

    An entry stands for its whole use, so it also leads to its `wrapper` and to the closures that it returns.
    """

    tracer: Tracing
    activation: Activation
    is_entry: bool = False
    wrapper: Values | None = None

    @property
    def symbol(self) -> Symbol:
        return self.activation.code.symbol

    @property
    def traits(self) -> Traits:
        code = self.activation.code
        label = self.tracer.devices.backend(code)
        return Traits(compiled_for=label, is_helper=code.returns_something) if label else Traits()

    def identity(self) -> Identity:
        return self.tracer.identities.of(astuple(self)[1:], self.activation)

    def expand(self) -> Expansion:
        return self.tracer.expand(self)


class ClassFrame(Struct, frozen=True, cache_hash=True):
    """The node at a class's line: an instance that is built, called, or both. `origin` is where it got its name.

    With `through`, it is the class that is used, by a method of that name that a convention gives it.
    """

    tracer: Tracing
    instance: Instance
    built: bool = True
    called: bool = True
    origin: Trail = ()
    through: str = ""

    @property
    def symbol(self) -> Symbol:
        return self.instance.cls.code.symbol

    @property
    def traits(self) -> Traits:
        return Traits()

    def identity(self) -> Identity:
        return self.tracer.identities.of(astuple(self)[1:], self.instance, self.called)

    def expand(self) -> Expansion:
        return self.tracer.expand(self)
