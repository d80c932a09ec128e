"""The interface through which the Python front end asks about a framework's operator registries."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from valhalla_audit.link.frames import Frame, FrameStop


class GeneratedName(NamedTuple):
    """A class, function or method that a build generates from a schema. `key` is that of the operator that it runs."""

    frame: Frame
    key: str
    is_class: bool


class Operators(Protocol):
    """Lookups by operator key, which `link/registries/` implements.

    A key is an operator's name as its registry spells it: `MatMul`, or with a namespace `blas::gemm`.
    """

    @property
    def generating(self) -> Sequence[str]:
        """The dotted names of the modules and classes to which a schema adds names."""

    def generated(self, dotted: str) -> GeneratedName | None: ...

    def generated_in(self, owner: str) -> Sequence[str]: ...

    def enter(self, key: str) -> Sequence[Frame | FrameStop]:
        """The registrations or schema entries that running the operator leads to; none when nothing has the key."""

    def declares(self, key: str, where: Mapping[str, str]) -> bool:
        """Whether the key is known and, in one schema entry of it, each field of `where` lists that value.

        An empty value asks for an entry that lacks the field.
        """

    def results(self, key: str) -> Sequence[str]:
        """The types that the schema entries of the key return, as the schema spells them."""

    def keys_starting(self, prefix: str) -> Sequence[str]:
        """The keys with this prefix, in order."""
