"""The two kinds of Python frame: a function or module in a calling context, and a use of a class."""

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
    """A function, or a module's body, in one calling context.

    An entry point stands for every use of the function, so it also leads to its decorator's `wrapper` and to the
    closures that it returns.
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
    """A use of a class, shown at the class's line: an instance is `built`, `called`, or both.

    `origin` is the line that names the class, where the operator that it runs has another name. `through` is set when
    the class itself is used, by a method of that name that a framework's convention gives it.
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
