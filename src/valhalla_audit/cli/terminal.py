"""Writing to a terminal, where source text must stay text."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING

from valhalla_audit.model.text import visible

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rich.text import Text

__all__ = ["say", "show", "visible"]

# What a CI runner would obey in its log: GitHub's commands start a line, and the bracketed kinds stand anywhere.
_CI_COMMAND = re.compile(
    r"(^\s*):(?=:(?:(?:set|add|remove|save|stop)-[a-z]+|debug|notice|warning|error|(?:end)?group|echo)(?: |::))"
    r"|#(?=#(?:vso|teamcity)?\[)",
    re.IGNORECASE,
)


def say(*lines: str, err: bool = False, ci_commands: bool = False) -> None:
    """Print plain lines. Nothing in one can start another line, move the cursor or fail to encode.

    Nor can it command a CI runner, unless `ci_commands` says that the lines are meant to.
    """
    stream = sys.stderr if err else sys.stdout
    for line in lines:
        print(_encodable(visible(line if ci_commands else _inert(line)), stream.encoding), file=stream)


def show(lines: Iterable[Text], *, err: bool = False) -> None:
    """Print styled lines, whose parts went through `visible`: coloured on a terminal, and never wrapped or cut."""
    from rich.console import Console

    class Loud(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # rich would exit with 1, the code of a failed check

    console = Loud(stderr=err, soft_wrap=True, markup=False, emoji=False, highlight=False)
    for line in lines:
        line.plain = _encodable(_inert(line.plain), console.encoding)
        console.print(line)


def _inert(line: str) -> str:
    """The escape is one that JSON reads back."""
    return _CI_COMMAND.sub(lambda match: f"{match[1] or ''}\\u{ord(match[0][-1]):04x}", line)


_ASCII = str.maketrans("│├└─↳→←·…", "||`->><.~")


def _encodable(text: str, encoding: str | None) -> str:
    encoding = encoding or "utf-8"
    if encoding.lower().startswith("utf"):
        return text
    return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
