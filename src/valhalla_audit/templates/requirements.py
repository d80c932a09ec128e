"""Requirements in words, with the selectors that anchor them to the source."""

from msgspec import Struct


class Requirement(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[requirement]]` table. `python` holds names as `trace` takes them; `native` may also hold `*`.

    `backward` and `backend` choose what is followed from the Python names, as the options of `trace` do.
    `passes` asks for the compiler passes that look for the operators which they run. `subject` names a
    `[[subject]]`, and asks for the ends of each stage of its life.
    """

    id: str
    text: str
    python: tuple[str, ...] = ()
    native: tuple[str, ...] = ()
    backward: bool = False
    backend: str = ""
    passes: bool = False
    subject: str = ""

    def __post_init__(self) -> None:
        if not self.python and not self.native and not self.subject:
            raise ValueError("a requirement needs one of the keys 'python', 'native' and 'subject'")
        if (self.backward or self.backend or self.passes) and not self.python:
            raise ValueError("'backward', 'backend' and 'passes' need the key 'python'")
