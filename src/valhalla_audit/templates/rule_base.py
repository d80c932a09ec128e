"""What every kind of `[[rule]]` table has."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from valhalla_audit.model.findings import Certainty, Severity

Name = Annotated[str, Meta(min_length=1, max_length=500)]
Position = Annotated[int, Meta(ge=0)]


class RuleBase(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True, tag_field="kind"):
    """`text` is the rule in words. `paths` are patterns as in `.gitignore`: only sites in them are judged.

    `confidence` is the most that a violation gets: below `high`, the rule only points out candidates.
    The examples are C++ that breaks the rule and that keeps it; `template check` tries both.
    """

    id: str
    text: str = ""
    severity: Severity = "warning"
    confidence: Certainty = "high"
    paths: tuple[str, ...] = ()
    bad_example: str = ""
    good_example: str = ""

    def __post_init__(self) -> None:
        check_id(self.id)


def check_id(text: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*", text):
        raise ValueError("'id' is made of letters, digits, '.', '-' and '_'")


def require(table: Struct, *keys: str) -> None:
    """Refuse a table that leaves one of these lists empty."""
    for key in keys:
        if not getattr(table, key):
            raise ValueError(f"'{key}' needs at least one name")


def require_one(table: Struct, *keys: str) -> None:
    if sum(bool(getattr(table, key)) for key in keys) != 1:
        raise ValueError(f"give exactly one of the keys {', '.join(map(repr, keys))}")
