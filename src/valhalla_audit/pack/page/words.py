"""The pieces of a sentence on a page."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct


class Verbatim(Struct, frozen=True):
    """What is to be typed or compared."""

    text: str


class ViewLink(Struct, frozen=True):
    """`address` is a view of the page itself, as `assets/address.js` reads it."""

    text: str
    address: str


Word = str | Verbatim | ViewLink
Words = Sequence[Word]


def with_code(text: str) -> list[Word]:
    """What stands between two backticks is code. A backtick without a partner stays."""
    pieces = text.split("`")
    if len(pieces) % 2 == 0:
        pieces[-2:] = ["`".join(pieces[-2:])]
    return [Verbatim(piece) if number % 2 else piece for number, piece in enumerate(pieces) if piece]


def listed(words: Iterable[Word]) -> Iterator[Word]:
    for number, word in enumerate(words):
        yield from (", ", word) if number else (word,)
