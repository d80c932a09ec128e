"""Python's frames."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from valhalla_audit.link.frames import Expansion, Identity, Traits
from valhalla_audit.link.python.values import Activation, Instance, Trail, Values
from valhalla_audit.model.chain import Symbol

if TYPE_CHECKING:
    from valhalla_audit.link.python.interpreter import Interpreter


class CodeFrame(Struct, frozen=True, cache_hash=True):
    """A run of a function or of a module's body.

    An entry stands for its whole use, so it also leads to its `wrapper` and to the closures that it returns.
    """

    world: Interpreter
    activation: Activation
    is_entry: bool = False
    wrapper: Values | None = None

    @property
    def symbol(self) -> Symbol:
        return self.activation.code.symbol

    @property
    def traits(self) -> Traits:
        code = self.activation.code
        label = self.world.devices.backend(code)
        return Traits(compiled_for=label, is_helper=code.returns_something) if label else Traits()

    def identity(self) -> Identity:
        return self.world.identities.of(self, self.activation)

    def expand(self) -> Expansion:
        return self.world.expand(self)


class ClassFrame(Struct, frozen=True, cache_hash=True):
    """The node at a class's line: an instance that is built, called, or both. `origin` is where it got its name.

    With `through`, it is the class that is used, by a method of that name that a convention gives it.
    """

    world: Interpreter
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
        return self.world.identities.of(self, self.instance)

    def expand(self) -> Expansion:
        return self.world.expand(self)
