"""Tell whether a body parses, without parsing most of it.

The grammar cannot see what a name is spelled like, and a large tree's million statements come in few shapes once every
name is `a`. Each shape is parsed once. One that parses gives way to a short stand-in, and the little that is left of
the body is parsed whole.
"""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from itertools import groupby

from valhalla_audit.syntax.parsing import keywords, parse_cpp

_REMEMBERED = 1 << 17
_PIECE = re.compile(rb"(?: ?for ?\([^;{}]*;[^;{}]*;)?[^;{}]*[;{}]")
_HEAD = re.compile(rb"((?:else\b ?)?)(if\b|while\b|for\b|switch\b)?")
# None of them has a name in it: the grammar would read a stray `else a;` as a declaration.
_STAND_INS: dict[tuple[bytes | None, bytes], bytes] = {
    (b"if", b"{"): b"if(0){",
    (b"if", b";"): b"if(0)0;",
    (b"while", b";"): b"while(0);",  # it may end a `do`
    **dict.fromkeys([(b"while", b"{"), (b"for", b"{"), (b"switch", b"{")], b"while(0){"),
    **dict.fromkeys([(b"for", b";"), (None, b";")], b"0;"),
}
_STATEMENTS = re.compile(rb"(?<=[;{}])(?:(?:0;|if\(0\)(?:\{0;\}|0;)|while\(0\)\{0;\})(?!else))+")
# Each is a run that the grammar takes any number of times, if it takes it once.
_RUNS = ((b"->a", b".a"), (b"a.a.a", b"a.a"), (b"a::a::a", b"a::a"), (b" << a << a", b" << a"), (b", a, a,", b", a,"))


def is_sound(body: bytes) -> bool:
    """Whether a body is sure to parse. False says only that it needs a closer look.

    `body` is `{ ... }`, with its comments and literals blanked.
    """
    shape = _names().sub(b"a", b" ".join(body.split()))
    for run, short in _RUNS:
        shape = shape.replace(run, short)
    rest = b"".join(map(_stand_in, _PIECE.findall(shape)))
    return _parses(_STATEMENTS.sub(b"0;", _STATEMENTS.sub(b"0;", rest)))


@lru_cache(maxsize=_REMEMBERED)
def _stand_in(piece: bytes) -> bytes:
    """A short stand-in for a statement, or the head of a compound one, that parses. Anything else stays as it is."""
    piece = piece.lstrip()
    head = _HEAD.match(piece)
    assert head
    short = _STAND_INS.get((head[2], piece[-1:]))
    if not short or piece.count(b"(") != piece.count(b")") or not (piece[:1].isalpha() or piece[:1] in b"(*:+-"):
        return piece
    whole = b"if(0)0;" * bool(head[1]) + piece + b"}" * piece.endswith(b"{")
    return piece if parse_cpp(b"void f(){%s}" % whole).has_error else head[1] + short


@lru_cache(maxsize=_REMEMBERED)
def _parses(body: bytes) -> bool:
    return body.endswith(b"}") and not parse_cpp(b"void f()%s" % body).has_error


@cache
def _names() -> re.Pattern[bytes]:
    return re.compile(rf"\b(?<![0-9]\.)(?!{_any_of(keywords())})[A-Za-z_]\w*".encode())


def _any_of(words: Collection[str]) -> str:
    """A pattern that branches letter by letter, which is many times quicker than a list."""
    groups = groupby(sorted(words), key=lambda word: word[:1])
    branches = [first + _any_of([word[1:] for word in group]) if first else r"\b" for first, group in groups]
    return f"(?:{'|'.join(branches)})"
