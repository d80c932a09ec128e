"""What a framework's macros mean. A macro that no template describes is expanded from its definition in the tree."""

from typing import Literal

from msgspec import Struct


class Macro(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A `[[macro]]` table. `names` may hold `*`; a later table wins over an earlier one.

    mask      erased before parsing, with its arguments
    opaque    stays a call, and is never expanded
    logs      writes a log line at `level`, or at the level in `level_argument`; the levels in `throws_at` throw
    returns   logs an error and returns: always, or when `argument` fails
    leaves    returns, and is no error
    throws    throws `exception`: always, or when `argument` fails
    checks    runs `argument`, logs an error when it fails, and goes on
    guards    runs the later arguments when `argument` is as `when` says
    defers    runs the lambda in `argument` when the scope ends

    `when` is the value of `argument` that counts as failing, or that lets a guard's arguments run.
    """

    names: tuple[str, ...]
    means: Literal["mask", "opaque", "logs", "returns", "leaves", "throws", "checks", "guards", "defers"]
    argument: int | None = None
    when: Literal["false", "true", "null", "nonzero"] = "false"
    level: str = ""
    level_argument: int | None = None
    throws_at: tuple[str, ...] = ()
    exception: str = ""
