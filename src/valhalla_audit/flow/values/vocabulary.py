"""The `[numerics]` table, arranged for look-up."""

from collections.abc import Sequence
from typing import TypeVar

from valhalla_audit.flow.values.formats import HALVES
from valhalla_audit.templates.numerics import Meaning, NumericCall, Numerics

T = TypeVar("T")

_TWO_OPERANDS = frozenset({"add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "compare"})


class Vocabulary:
    """The types and the calls that the templates give a numerical meaning."""

    def __init__(self, settings: Numerics) -> None:
        self.settings = settings
        self.formats: dict[str, str] = {name: each.format for each in settings.type for name in each.names}
        self.half_words = sorted(name for name, format in self.formats.items() if format in HALVES)
        self._calls: dict[tuple[str, str, bool], NumericCall] = {
            (call.language, name, call.destination is not None): call for call in settings.call for name in call.names
        }

    def call(self, language: str, name: str, is_statement: bool = False) -> NumericCall | None:
        writing = self._calls.get((language, name, True)) if is_statement else None
        return writing or self._calls.get((language, name, False))

    def words(self, language: str, *meanings: Meaning) -> list[str]:
        calls = (call for call in self.settings.call if call.language == language and call.means in meanings)
        return sorted({name for call in calls for name in call.names})

    def half_casts(self, language: str) -> list[str]:
        """The calls that make a 16-bit number without naming its type."""
        calls = (call for call in self.settings.call if call.language == language and call.to in HALVES)
        return sorted({name for call in calls for name in call.names})

    def type_for(self, format: str) -> str:
        """The name that stands for a format where the build or a macro supplies the type."""
        return next((name for name, meant in self.formats.items() if meant == format), "")


def operands_of(call: NumericCall, arguments: Sequence[T]) -> list[T]:
    """Those of a call's arguments that are its operands, and not its destination or its options."""
    if call.operands is not None:
        return [arguments[position] for position in call.operands if position < len(arguments)]
    following = arguments[0 if call.destination is None else call.destination + 1 :]
    count = {"select": len(following), "load": 0}.get(call.means, 1 + (call.means in _TWO_OPERANDS))
    return list(following[:count])
