"""What a file, a name or a change can affect."""

from msgspec import Struct

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence


class Affected(Struct, frozen=True, kw_only=True):
    """A public API, `distance` calls from the nearest of the `changed` things that it reaches.

    It is `exact` when some path has only exact edges. It is `backward` when only its gradient reaches them.
    """

    name: str
    confidence: Confidence
    distance: int
    path: str
    line: int
    changed: tuple[str, ...]
    backward: bool = False


class Impact(Struct, frozen=True, kw_only=True):
    """`apis` come nearest first. It is `complete` unless one of the `gaps` could hide more of them.

    `changed` names all that it starts from, and `declarations` those of them that are not code: macros and the like.
    """

    changed: list[str] = []
    declarations: list[str] = []
    apis: list[Affected] = []
    bindings: list[str] = []
    complete: bool = True
    gaps: list[Step] = []
