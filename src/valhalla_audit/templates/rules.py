"""The kinds of `[[rule]]` table. The key `kind` says which one a table is.

Names are qualified names or their ends, in which `*` stands for any part of one name. Arguments count from 0.
"""

from typing import Literal

from msgspec import Struct

from valhalla_audit.templates.flow import FlowRule
from valhalla_audit.templates.rule_base import Name, Position, RuleBase, require, require_one

Effect = Literal["allocation", "clock", "lock", "log"]
Scalar = str | int | float | bool


class GuardNames(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[guards]` table: how to read a run-time test. Case does not matter in these names.

    `switches` turn on what is off by default, such as profiling. `successes` are the statuses that mean no error.
    """

    switches: tuple[Name, ...] = ()
    successes: tuple[Name, ...] = ()


class ReachRule(RuleBase, frozen=True, kw_only=True, tag="reach"):
    """Nothing under `roots` calls `forbid` or has one of `effects`; or else the roots do reach each of `require`.

    With `handed_to`, the search starts instead from the functions that the roots hand to those, such as a thread.
    It does not enter `stops`, nor code that runs only under a test of a name in `unless`. With `every_path`,
    error handling is searched too, and set-up and opt-in code count as much as the rest.
    """

    roots: tuple[Name, ...]
    handed_to: tuple[Name, ...] = ()
    forbid: tuple[Name, ...] = ()
    effects: tuple[Effect, ...] = ()
    require: tuple[Name, ...] = ()
    stops: tuple[Name, ...] = ()
    unless: tuple[Name, ...] = ()
    every_path: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "roots")
        if bool(self.require) == bool(self.forbid or self.effects):
            raise ValueError("give 'forbid' or 'effects' for what must not be reached, or else 'require'")


class ArgumentRule(RuleBase, frozen=True, kw_only=True, tag="argument"):
    """An argument of `calls` has only the values in `allow`, or none of those in `forbid`."""

    calls: tuple[Name, ...]
    argument: Position
    allow: tuple[Scalar, ...] = ()
    forbid: tuple[Scalar, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "calls")
        require_one(self, "allow", "forbid")


class GuardRule(RuleBase, frozen=True, kw_only=True, tag="guard"):
    """`calls` run only `when` one of some names is true, or only `unless` one is; or their result is used."""

    calls: tuple[Name, ...]
    when: tuple[Name, ...] = ()
    unless: tuple[Name, ...] = ()
    result_used: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "calls")
        require_one(self, "when", "unless", "result_used")


class OrderRule(RuleBase, frozen=True, kw_only=True, tag="order"):
    """In a function, `first` comes before `then`. `needs` names the one that must be there whenever the other is.

    With `when`, it is needed only on the paths where one of those names is true.
    """

    first: tuple[Name, ...]
    then: tuple[Name, ...]
    needs: Literal["neither", "first", "then"] = "neither"
    when: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "first", "then")
        if self.when and self.needs == "neither":
            raise ValueError('\'when\' goes with needs = "first" or needs = "then"')


class BoundaryRule(RuleBase, frozen=True, kw_only=True, tag="boundary"):
    """Code in `paths` uses none of `forbid`, but for `allow` and, with `allow_const`, what only reads an object.

    `callers` narrows the rule to some functions, and `trusted` lifts it from some.
    """

    forbid: tuple[Name, ...]
    allow: tuple[Name, ...] = ()
    allow_const: bool = False
    callers: tuple[Name, ...] = ()
    trusted: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "forbid")


class Range(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """Both ends are included."""

    min: int | float | None = None
    max: int | float | None = None

    def __post_init__(self) -> None:
        if self.min is None and self.max is None:
            raise ValueError("a range needs 'min', 'max' or both")


class Expected(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """What a fact says of its subject. `size` is an array's length; `count` is the number of matches."""

    value: Scalar | Range | None = None
    type: str | None = None
    size: int | Range | None = None
    members: tuple[str, ...] | None = None
    default: Scalar | Range | None = None
    min: int | float | None = None
    max: int | float | None = None
    count: int | Range | None = None
    lines: int | Range | None = None


class FactRule(RuleBase, frozen=True, kw_only=True, tag="fact"):
    """A symbol, a parameter of one, an option or some files exist, and are as `expect` says."""

    symbol: str = ""
    parameter: str = ""
    option: str = ""
    files: str = ""
    expect: Expected = Expected()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one(self, "symbol", "option", "files")
        if self.parameter and not self.symbol:
            raise ValueError("'parameter' goes with 'symbol'")
        subject = next(key for key in _PROPERTIES if getattr(self, key))
        for key in self.expect.__struct_fields__:
            if getattr(self.expect, key) is not None and key not in _PROPERTIES[subject]:
                raise ValueError(f"with '{subject}', 'expect' takes only {', '.join(_PROPERTIES[subject])}")


_PROPERTIES = {
    "parameter": ("default", "type", "count"),
    "symbol": ("value", "type", "size", "members", "count"),
    "option": ("type", "default", "min", "max", "count"),
    "files": ("count", "lines"),
}


class ReviewRule(RuleBase, frozen=True, kw_only=True, tag="review"):
    """A rule that code cannot decide. `anchors` name the places for a person to read."""

    anchors: tuple[Name, ...] = ()


Rule = ReachRule | ArgumentRule | GuardRule | OrderRule | BoundaryRule | FlowRule | FactRule | ReviewRule
