"""Statements in words, each backed by rules."""

from msgspec import Struct

from valhalla_audit.templates.rule_base import Name, check_id, require


class Claim(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[claim]]` table. `rules` holds the ids of `[[rule]]` tables."""

    id: str
    text: str
    rules: tuple[Name, ...]

    def __post_init__(self) -> None:
        check_id(self.id)
        require(self, "rules")
