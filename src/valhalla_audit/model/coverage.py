"""What was read, and what was not."""

from typing import Literal

from msgspec import Struct


class Gap(Struct, frozen=True, order=True, array_like=True):
    """Lines of a file that could not be read as code."""

    line: int
    end_line: int
    reason: str


class Coverage(Struct, frozen=True, order=True):
    """A row of `coverage.csv`."""

    path: str
    status: Literal["parsed", "partial", "skipped"]
    reason: str = ""
