"""What passes between the server and the process that answers, as lines of JSON."""

from msgspec import Struct

from valhalla_audit.templates.plan import Request


class Opening(Struct, frozen=True):
    """The first line: what to serve."""

    source: str
    mounts: list[str]
    request: Request


class TraceQuestion(Struct, frozen=True, tag=True):
    name: str
    to: str
    callers: bool
    backward: bool
    backend: str
    unfolded: bool


class ImpactQuestion(Struct, frozen=True, tag=True):
    targets: tuple[str, ...]
    base: str


class Locate(Struct, frozen=True, tag=True):
    name: str


class Findings(Struct, frozen=True, tag=True):
    path: str
    rule: str
    unknown: bool


class Cite(Struct, frozen=True, tag=True):
    text: str
    document: str


Question = TraceQuestion | ImpactQuestion | Locate | Findings | Cite


class Asked(Struct, frozen=True):
    number: int
    question: Question
    page: int


class Reply(Struct, frozen=True, kw_only=True):
    """An answer or an error; or, with a `total`, how far the stage named in `text` has come.

    A process that `is_spent` holds too much memory, and ends after this reply.
    """

    number: int
    text: str
    is_error: bool = False
    done: int = 0
    total: int = 0
    is_spent: bool = False
