"""Text from a source tree, made fit to show and split into words."""

import re

# Control codes, line separators, the marks that reorder text, and what UTF-8 or XML cannot hold.
_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_HUMP = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*")


def visible(text: str) -> str:
    """One line that shows as it reads: each character that would act instead of print becomes its escape."""
    return _HIDDEN.sub(lambda match: " " if match[0] == "\t" else ascii(match[0])[1:-1], text)


def humps(name: str) -> list[str]:
    """The words of `loadModel`, `LoadModel`, `LOAD_MODEL` or `load_model`, in lower case."""
    return [hump.lower() for hump in _HUMP.findall(name)]


def at(path: str, line: int) -> str:
    """`path:line`, or the path alone for line 0."""
    return f"{path}:{line}" if line else path


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def counted(count: int, noun: str, plural: str = "") -> str:
    """`1 file`, `1,200 files`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
