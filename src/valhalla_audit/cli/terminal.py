"""Writing to a terminal, where source text must stay text."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from valhalla_audit.model.text import visible

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rich.text import Text

__all__ = ["say", "show", "visible"]


def say(*lines: str, err: bool = False) -> None:
    """Print plain lines. Nothing in one can start another line, move the cursor or fail to encode."""
    stream = sys.stderr if err else sys.stdout
    for line in lines:
        print(_encodable(visible(line), stream.encoding), file=stream)


def show(lines: Iterable[Text], *, err: bool = False) -> None:
    """Print styled lines, whose parts went through `visible`: coloured on a terminal, and never wrapped or cut."""
    from rich.console import Console

    console = Console(stderr=err, soft_wrap=True, markup=False, emoji=False, highlight=False)
    for line in lines:
        line.plain = _encodable(line.plain, console.encoding)
        console.print(line)


_ASCII = str.maketrans("│├└─↳→←·…", "||`->><.~")


def _encodable(text: str, encoding: str | None) -> str:
    encoding = encoding or "utf-8"
    if encoding.lower().startswith("utf"):
        return text
    return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
