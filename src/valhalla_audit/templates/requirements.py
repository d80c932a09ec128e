"""Requirements in words, with the selectors that anchor them to the source."""

from msgspec import Struct


class Requirement(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[requirement]]` table. `python` holds names as `trace` takes them; `native` may also hold `*`.

    `backward` and `backend` choose what is followed from the Python names, as the options of `trace` do.
    `passes` asks for the compiler passes that look for the operators which they run.
    """

    id: str
    text: str
    python: tuple[str, ...] = ()
    native: tuple[str, ...] = ()
    backward: bool = False
    backend: str = ""
    passes: bool = False

    def __post_init__(self) -> None:
        if not self.python and not self.native:
            raise ValueError("a requirement needs the key 'python', the key 'native', or both")
        if (self.backward or self.backend or self.passes) and not self.python:
            raise ValueError("'backward', 'backend' and 'passes' need the key 'python'")
