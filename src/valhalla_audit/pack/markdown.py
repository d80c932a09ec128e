"""Source text in Markdown, where it must stay text."""

import re

from valhalla_audit.model.text import visible


def code(text: str) -> str:
    """A code span, fenced by more backticks than the text has in a row."""
    text = visible(text) or " "
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"
