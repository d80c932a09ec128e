"""Where a library declares its options."""

from msgspec import Struct

from valhalla_audit.templates.rule_base import Name, Position, RuleBase, check_id, require


class OptionTable(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """An `[[options]]` table. Each use of `calls` declares an option, with these arguments, counted from 0.

    `read_by` are the functions that look an option up. `dictionaries` are the names under which Python code
    passes a dictionary of options: a keyword, a key or a variable.
    """

    id: str
    calls: tuple[Name, ...]
    name: Position = 0
    default: Position | None = None
    min: Position | None = None
    max: Position | None = None
    paths: tuple[str, ...] = ()
    read_by: tuple[Name, ...] = ()
    dictionaries: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        check_id(self.id)
        require(self, "calls")

    @property
    def unread_rule(self) -> RuleBase:
        return RuleBase(id=f"{self.id}.never-read", text="Every option that is declared is looked up somewhere.")

    @property
    def python_rule(self) -> RuleBase:
        return RuleBase(id=f"{self.id}.python", text="Python code passes only declared options, within their ranges.")
