"""The `[numerics]` table: which types hold which numbers, and which calls do which arithmetic."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.templates.rule_base import Name, Position

Format = Literal["float16", "bfloat16", "float32", "float64"]
Meaning = Literal[
    "add", "subtract", "multiply", "divide", "negate", "absolute", "reciprocal", "power", "root", "inverse-root",
    "exp", "log", "saturate", "round", "maximum", "minimum", "compare", "select", "sum", "reduce", "atomic-add",
    "cast", "copy", "load",
]  # fmt: skip


class Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class NumberType(Table, frozen=True, kw_only=True):
    """The last names of the types, and of the enumerators, that stand for one format."""

    format: Format
    names: tuple[Name, ...]


class NumericCall(Table, frozen=True, kw_only=True):
    """Calls by their last names. One with a `destination` writes that argument, and counts only as a statement.

    `operands` are positions among the arguments; by default, those that follow the destination. In Python, a method's
    object is argument 0. `to` and `rounding` are for a cast whose arguments do not say.
    """

    names: tuple[Name, ...]
    means: Meaning
    language: Literal["cpp", "python"] = "cpp"
    destination: Position | None = None
    operands: tuple[Position, ...] | None = None
    to: Format | None = None
    rounding: str = ""


class BuildType(Table, frozen=True, kw_only=True):
    """Macros that the build sets to each type that a definition lists: `Input("x").DataType({...})` sets `DTYPE_X`.

    `listed_in` is a pattern of paths, tried from each folder above the file that uses the macros, nearest first.
    """

    prefix: Name
    listed_in: str
    named_by: tuple[Name, ...]
    listed_by: str


class TypeSwitch(Table, frozen=True, kw_only=True):
    """Macros that run a lambda with `binds` set to each of some types, and to those that their arguments name."""

    prefix: Name
    binds: str
    float16_suffix: str = ""  # those that end so include float16 without naming it


class OverflowStage(Table, frozen=True, kw_only=True):
    """A part of `grad_overflow.log`: the paths from `entry` through the functions and operators that match."""

    id: str
    text: str
    entry: str
    through: tuple[Name, ...]


class Numerics(Table, frozen=True, kw_only=True):
    """`rounding` lists the modes in the order of their numbers. `variances` are patterns of variables' names.

    `inert` are patterns of the outside functions that do no arithmetic on a kernel's data.

    `paths` are patterns as in `.gitignore`: only those files are read, with the templates that they instantiate.
    """

    paths: tuple[Name, ...] = ()
    inert: tuple[Name, ...] = ()
    containers: tuple[Name, ...] = ()
    same_type: tuple[Name, ...] = ()
    rounding: tuple[Name, ...] = ()
    truncating: tuple[Name, ...] = ()
    variances: tuple[Name, ...] = ()
    axis_keywords: tuple[Name, ...] = ()
    keep_keywords: tuple[Name, ...] = ()
    type: tuple[NumberType, ...] = ()
    call: tuple[NumericCall, ...] = ()
    build_type: tuple[BuildType, ...] = ()
    type_switch: tuple[TypeSwitch, ...] = ()
    overflow: tuple[OverflowStage, ...] = ()
