"""Requirements in words, with the selectors that anchor them to the source."""

from msgspec import Struct


class Requirement(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[requirement]]` table. `python` holds names as `trace` takes them; `native` may also hold `*`."""

    id: str
    text: str
    python: tuple[str, ...] = ()
    native: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.python and not self.native:
            raise ValueError("a requirement needs the key 'python', the key 'native', or both")
