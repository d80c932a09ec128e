"""What was read, and what was not."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from valhalla_audit.model.bindings import Binding, count_unheld

NOT_ANALYSED = " is not analysed"  # after a language, as the reason for which a file of native code is skipped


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


def unread_native(coverage: Iterable[Coverage], bindings: Iterable[Binding]) -> str:
    """One sentence, without its full stop, on the native code that an audit does not show; empty when there is none."""
    files = Counter(row.reason.removesuffix(NOT_ANALYSED) for row in coverage if row.reason.endswith(NOT_ANALYSED))
    ranked = sorted(files, key=lambda language: (-files[language], language))
    languages = ", ".join(f"{language} {files[language]:,}" for language in ranked)
    count, tables = files.total(), count_unheld(bindings)
    unread = "1 file of native code is" if count == 1 else f"{count:,} files of native code are"
    unheld = "1 method table is" if tables == 1 else f"{tables:,} method tables are"
    said = [f"{unread} not read ({languages})"] * bool(count) + [f"{unheld} held by no module"] * bool(tables)
    return ", and ".join(said)
