"""What every kind of `[[rule]]` table has."""

import re

from msgspec import Struct

from valhalla_audit.model.findings import Severity


class RuleBase(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True, tag_field="kind"):
    """`text` is the rule in words. `paths` are patterns as in `.gitignore`: only sites in them are judged."""

    id: str
    text: str = ""
    severity: Severity = "warning"
    paths: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.id):
            raise ValueError("'id' is made of letters, digits, '.', '-' and '_'")
