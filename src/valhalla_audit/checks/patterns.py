"""The names that a rule selects."""

import re
from collections.abc import Iterable
from functools import cache

from valhalla_audit.locate.grep import split_name


class Patterns:
    """Each is a qualified name or its end; `*` stands for any part of one name, and `.` is the same as `::`."""

    def __init__(self, texts: Iterable[str], any_case: bool = False) -> None:
        self.texts = tuple(texts)
        self._any_case = any_case
        self._known: dict[str, bool] = {}

    def __hash__(self) -> int:
        return hash(self.texts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patterns) and (self.texts, self._any_case) == (other.texts, other._any_case)

    def __bool__(self) -> bool:
        return bool(self.texts)

    def __str__(self) -> str:
        return " or ".join(self.texts)

    def matches(self, name: str) -> bool:
        if name not in self._known:
            parts = split_name(name)
            self._known[name] = any(self._fits(text, parts) for text in self.texts)
        return self._known[name]

    def may_match(self, last: str) -> bool:
        """Whether a name with this last part would match, given the right scope."""
        return any(self._fits(part, [last]) for text in self.texts for part in split_name(text)[-1:])

    def _fits(self, text: str, parts: list[str]) -> bool:
        wanted = _compiled(text, self._any_case)
        if not wanted or len(parts) < len(wanted) or (text.startswith("::") and len(parts) > len(wanted)):
            return False
        return all(pattern.fullmatch(part) for pattern, part in zip(wanted, parts[-len(wanted) :], strict=True))


@cache
def _compiled(text: str, any_case: bool) -> list[re.Pattern[str]]:
    return [re.compile(_expression(part), re.IGNORECASE if any_case else 0) for part in split_name(text)]


def _expression(part: str) -> str:
    """The pieces between stars are matched once each, so that no pattern can take long."""
    first, *rest = map(re.escape, part.split("*"))
    return first + "".join(f"(?>.*?{piece})" for piece in rest[:-1]) + "".join(f".*{piece}" for piece in rest[-1:])
