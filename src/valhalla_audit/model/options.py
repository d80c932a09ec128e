"""The options that a library declares."""

from msgspec import Struct


class Option(Struct, frozen=True, kw_only=True):
    """A row of `options.csv`. A value is None where the declaration gives none, or it could not be worked out.

    `key` is the enumerator that code looks the option up by; `read_path` and `read_line` are the first such look-up.
    """

    table: str
    name: str
    type: str
    default: str | int | float | None = None
    min: str | int | float | None = None
    max: str | int | float | None = None
    key: str = ""
    path: str
    line: int
    read_path: str = ""
    read_line: int = 0
    condition: str = ""
