"""Split C++ into an outline of declarations and the blocks cut from it.

The two are parsed apart, so nothing inside a function can cost a class its members or a namespace its end.
"""

import re
from bisect import bisect_right

from msgspec import Struct

from valhalla_audit.syntax.lexical import closing
from valhalla_audit.syntax.masking import MACRO_NAME, mask_decorations

USE = b"__use"  # the type of the declaration that stands for a macro use in the outline

_LEAD = re.compile(
    rb"\s*(?:(?:public|private|protected)\s*:(?!:)\s*)*"
    rb"(?:(?P<use>(?:static\s+)?(?P<name>[A-Za-z_]\w*))\s*\("
    # What declares nothing: an explicit instantiation, text left over from an `#error`, or a macro that stands alone.
    rb'|(?P<bare>(?:extern\s+)?template\s+\w[^;{}]*;|"\s*"|'
    + MACRO_NAME.encode()
    + rb"(?=\s*(?:[;}]|\Z)|[ \t]*\n\s*(?:[A-Z_]{3}\w*\s*[(\n]|\w+\s*:[^:]))))?"
)
_MACRO_NAME = re.compile(MACRO_NAME.encode() + rb"|[A-Z][A-Z0-9]+_\w+")
# The grammar reads `T (*name)() = f;` as a call, unless a specifier stands before it.
_POINTER = re.compile(
    rb"\s*(?P<type>[\w:]+(?:<[^;(){}]*>)?)\s*\(\s*(?P<cls>(?:\w+::)+)?[*&]\s*[\w:]+\s*(?:\[\w*\]\s*)*\)\s*\("
)
_NOT_MACROS = frozenset(b"static_assert decltype operator explicit alignas asm __asm__ void int typeof using".split())
_LONG = 120
_LONG_BLANK = re.compile(rb"\s{%d,}" % _LONG)
_PUNCTUATION = re.compile(rb"[;{}]")
_LINK = re.compile(rb"\s*(?:(?:\.|->)\s*\w+\s*(?:<[^;(){}]*>\s*)?)?\(")
_NEXT = re.compile(rb"\s*(?:(?:const|noexcept|override|final)\b\s*)*(.?)", re.DOTALL)
_NAMESPACE = re.compile(rb'\bnamespace\b[\w\s:\[\]]*(?:\([^()]*\)\s*)?\Z|\bextern\s*""\s*\Z')
_BEFORE_BODY = re.compile(rb"\)[\s&]*(?:(?:const|noexcept|override|final|[A-Z_]{4,})\b[\s&]*)*(?:->[^(){};=]*)?\Z")
_KEY = re.compile(rb"\b(?:class|struct|union|enum)\b")
_ANGLES = re.compile(rb"<[^<>]*>")
_ATTRIBUTE = re.compile(rb"\[\[.*?\]\]|\b(?:alignas|decltype|[A-Z_][A-Z0-9_]+)\s*\((?:[^()]|\([^()]*\))*\)(?!\s*\Z)")
_CLASS_HEAD = re.compile(rb"\b(class|struct|union|enum)\b((?:[\w\s]|::)*)(?::[\w\s:,.]*)?\Z")


class OutlinedUse(Struct):
    """A macro used where a declaration belongs, with whatever continues it: a chain of calls, a value or a body."""

    name: str
    start: int
    arguments: tuple[int, int]
    end: int
    parameters: tuple[int, int] | None = None
    body: int | None = None


class Outline:
    """The declarations of a file, as `text`, with each body or initialiser cut out into `blocks`.

    `text` has the lines of the code that it came from. `uses` and `blocks` count offsets in that code.
    """

    def __init__(self, code: bytes) -> None:
        self.uses: dict[int, OutlinedUse] = {}
        self.blocks: list[tuple[int, int]] = []
        self.unbalanced: list[int] = []
        self._code = code
        self._pieces: list[bytes] = []
        self._copied = self._length = 0
        self._ends = [0]
        self._shifts = [0]
        self._scan()
        self.text = mask_decorations(b"".join([*self._pieces, code[self._copied :]]))

    def offset(self, in_outline: int) -> int:
        """Where an offset of the outline stands in the code."""
        return in_outline + self._shifts[bisect_right(self._ends, in_outline) - 1]

    def _replace(self, start: int, end: int, opening: bytes, ending: bytes = b"") -> None:
        stand_in = opening + b"\n" * self._code.count(b"\n", start, end) + ending
        self._pieces += (self._code[self._copied : start], stand_in)
        self._length += start - self._copied + len(stand_in)
        self._copied = end
        self._ends.append(self._length)
        self._shifts.append(end - self._length)

    def _scan(self) -> None:
        code = self._code
        scopes: list[tuple[bytes | None, int]] = []  # a class's name, or None for a namespace; and its brace
        position = 0
        while True:
            lead = _LEAD.match(code, position)
            assert lead
            if lead.end() - position >= _LONG and (
                blank := _LONG_BLANK.match(code, position)
            ):  # where a comment was: the parser is slow even over spaces
                self._replace(position, blank.end(), b" ")
            if lead["bare"]:
                position = lead.end()
                self._replace(lead.start("bare"), position, b"")
            elif lead["use"] and (use := self._use(lead, scopes[-1][0] if scopes else None)):
                self.uses[use.start] = use
                self._replace(use.start, use.end, USE + b" _;")
                position = use.end
            else:
                if pointer := _POINTER.match(code, position):
                    self._replace(pointer.start("type"), pointer.start("type"), b"inline ")
                    if pointer["cls"]:
                        self._replace(*pointer.span("cls"), b"")
                if (position := self._declaration(position, scopes)) < 0:
                    break
        if scopes:
            self.unbalanced.append(scopes[-1][1])
            self._replace(len(code), len(code), b"};" * len(scopes))

    def _declaration(self, start: int, scopes: list[tuple[bytes | None, int]]) -> int:
        """Pass one declaration, or enter or leave a scope. Gives the offset to go on from, or -1 at the end."""
        code, position = self._code, start
        while mark := _PUNCTUATION.search(code, position):
            at, position = mark.span()
            if mark[0] == b";":
                return position
            if mark[0] == b"}":
                if scopes:
                    scopes.pop()
                else:
                    self.unbalanced.append(at)
                    self._replace(at, position, b"")
                return position
            head = code[max(start, at - 4000) : at]
            in_parentheses = head.count(b"(") > head.count(b")")
            key, name = (None, b"") if in_parentheses else _scope_opened_by(head)
            if key and key != b"enum":
                scopes.append((None if key == b"namespace" else name, at))
                return position
            position = self._block_end(at)
            if key:
                continue
            self.blocks.append((at, position))
            if in_parentheses and head.rstrip().endswith(b"="):  # the grammar has no default argument `= {}`
                self._replace(at, position, b"0")
            else:
                # Bare braces before a `;` would read as a field's initialiser.
                self._replace(at, position, b"{;" if _BEFORE_BODY.search(head[-200:]) else b"{", b"}")
            following = _NEXT.match(code, position)
            if not in_parentheses and following and following[1] not in (b",", b"{", b"(", b")", b"."):
                return position
        return -1

    def _block_end(self, start: int) -> int:
        end = closing(self._code, start)
        if end < 0:
            self.unbalanced.append(start)
        return end if end >= 0 else len(self._code)

    def _use(self, lead: re.Match[bytes], in_class: bytes | None) -> OutlinedUse | None:
        code, name = self._code, lead["name"]
        looks_like_macro = _MACRO_NAME.fullmatch(name)
        if name in _NOT_MACROS or name == in_class or (in_class is not None and not looks_like_macro):
            return None
        end = closing(code, lead.end() - 1)
        if end < 0 or code[lead.end() : lead.end() + 1] in (b"*", b"&"):
            return None
        use = OutlinedUse(name.decode(), lead.start("use"), (lead.end(), end - 1), end)
        while (link := _LINK.match(code, use.end)) and (end := closing(code, link.end() - 1)) >= 0:
            if not link[0].strip(b" \t\n("):
                use.parameters = (link.end() - 1, end)
            use.end = end
        following = _NEXT.match(code, use.end)
        assert following
        if following[1] == b"{":
            if not looks_like_macro:
                return None
            use.body = following.start(1)
            use.end = self._block_end(use.body)
            self.blocks.append((use.body, use.end))
        elif following[1] in (b";", b"=", b":", b"<", b"."):
            self._finish_statement(use)
        return use

    def _finish_statement(self, use: OutlinedUse) -> None:
        while (mark := _PUNCTUATION.search(self._code, use.end)) and mark[0] != b"}":
            assigned = b"=" in self._code[use.arguments[1] : mark.start()]
            use.end = mark.end() if mark[0] == b";" else self._block_end(mark.start())
            if mark[0] == b";" or not assigned:
                return


def _scope_opened_by(head: bytes) -> tuple[bytes | None, bytes]:
    """The keyword and name of the namespace, class or enumeration that a brace after `head` opens."""
    if (b"namespace" in head or b"extern" in head) and _NAMESPACE.search(head):
        return b"namespace", b""
    if not (b"class" in head or b"struct" in head or b"enum" in head or b"union" in head) or not _KEY.search(head):
        return None, b""
    count = 1
    while count:
        head, count = _ANGLES.subn(b" ", head)
    match = _CLASS_HEAD.search(_ATTRIBUTE.sub(b" ", head))
    if not match:
        return None, b""
    names = [word for word in match[2].replace(b"::", b" ").split() if word != b"final"]
    return match[1], names[-1] if names else b""
