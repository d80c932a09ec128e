"""Blank comments and literals, so that brackets and words can be found by position."""

import re

COMMENT = r"//[^\n]*(?:(?<=\\)\n[^\n]*)*|/\*.*?(?:\*/|\Z)"
RAW_STRING = r'"(?<=R")(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"'
STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
# The look-arounds leave the separators in 1'000'000 alone.
CHARACTER = r"'(?:(?<![0-9A-Fa-f]')|(?<=\bu8')|(?![0-9A-Fa-f]))(?:[^'\\\n]|\\.){1,10}'"
COMMENT_OR_LITERAL = f"{COMMENT}|{RAW_STRING}|{STRING}|{CHARACTER}"
PYTHON_COMMENT_OR_LITERAL = (
    r'''#[^\n]*|"""(?:[^\\]|\\.)*?"""|'{3}(?:[^\\]|\\.)*?'{3}|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*\''''
)
# What follows a directive's name. Only a line break outside comments ends it.
DIRECTIVE_REST = rf"""(?:[^\n/\\"']+|\\[ \t]*\n|{COMMENT}|{STRING}|{CHARACTER}|[^\n])*+"""
# What pasting and joining files leave between tokens: NUL, Ctrl-Z, a byte order mark, and no-break or wide spaces.
STRAY_SPACES = "\0\x1a\ufeff\xa0\u2002\u2003\u2009\u200b\u202f\u3000"

_STRAY_SPACE = re.compile("|".join(STRAY_SPACES).encode())
_COMMENT_OR_LITERAL = re.compile(COMMENT_OR_LITERAL.encode(), re.DOTALL)
_WIDE = re.compile(rb"'(?:(?<=\b[uUL]')|(?<=\b(u8)'))")
_SPACES = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))
_PARENS = re.compile(rb"[()]")
_BRACES = re.compile(rb"[{}]")


def spaces(text: bytes) -> bytes:
    """The same lines, of the same lengths, with nothing on them."""
    return text.translate(_SPACES)


def _blanked(match: re.Match[bytes]) -> bytes:
    text = match[0]
    if text[0] == 47:  # a comment
        return text.translate(_SPACES)
    stand_in = b'""' if text[0] == 34 else b" 0"
    # At the literal's end, so that a declaration that ends with it ends where it should.
    return text[:-2].translate(_SPACES) + stand_in if text[-2] != 10 else stand_in + text[2:].translate(_SPACES)


def blank_comments_and_literals(text: bytes) -> bytes:
    """Code alone, with every offset where it was. A string becomes `""`, and a character `0`."""
    prefixes = [(each.start() - 1 - bool(each[1]), each.start()) for each in _WIDE.finditer(text)]
    return blank_stray_spaces(blank(_COMMENT_OR_LITERAL.sub(_blanked, text), prefixes))


def blank_stray_spaces(text: bytes) -> bytes:
    if text.isascii() and 0 not in text and 0x1A not in text:
        return text
    return _STRAY_SPACE.sub(lambda match: spaces(match[0]), text)


def blank_comments(text: bytes) -> bytes:
    """Code and literals, with every offset where it was."""
    if b"/" not in text:
        return text
    return _COMMENT_OR_LITERAL.sub(lambda match: spaces(match[0]) if match[0][0] == 47 else match[0], text)


def blank(text: bytes, spans: list[tuple[int, int]]) -> bytes:
    if not spans:
        return text
    result = bytearray(text)
    for start, end in spans:
        result[start:end] = spaces(text[start:end])
    return bytes(result)


def closing(code: bytes, start: int) -> int:
    """The offset just after the bracket that closes the `(` or `{` at `start`; -1 when none does."""
    opener = code[start]
    depth = 0
    for match in (_PARENS if opener == 40 else _BRACES).finditer(code, start):
        if match[0][0] == opener:
            depth += 1
        elif depth == 1:
            return match.end()
        else:
            depth -= 1
    return -1


class Lines:
    """Line numbers for offsets, quickest when they are asked for in order."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._offset = 0
        self._line = 1

    def at(self, offset: int) -> int:
        if offset >= self._offset:
            self._line += self._text.count(b"\n", self._offset, offset)
        else:
            self._line -= self._text.count(b"\n", offset, self._offset)
        self._offset = offset
        return self._line
