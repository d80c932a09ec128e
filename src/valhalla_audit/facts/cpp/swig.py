"""SWIG's interface files: C++ declarations, with directives between them that say how each is wrapped."""

import re
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.cpp.extract import extract as extract_plain
from valhalla_audit.facts.cpp.schema import CppFacts, Trait
from valhalla_audit.facts.cpp.spelling import split
from valhalla_audit.model.coverage import Gap
from valhalla_audit.syntax.directives import Include
from valhalla_audit.syntax.lexical import Lines, blank, blank_comments_and_literals

MODULE = "swig:module"  # the key of a file that starts a module
VERBATIM = "{"  # the name of the directive `%{ ... %}`

_START = re.compile(rb"%(?<![\w)\]]%)(\{|[A-Za-z_]\w*)")
_STOP = re.compile(rb"%\{|[({;\n]")
_GOES_ON = re.compile(rb"\s*(?:%\{|[{\"(;])")
_BRACKETS = {b"(": re.compile(rb"[()]"), b"{": re.compile(rb"[{}]")}
_FILE = re.compile(r"""["<]?([^\s"<>;]+)""")
_NAMING = ("rename", "template", "ignore", "constant")  # these go on to their `;`
_COMPILED = ("inline", "header", "wrapper", "runtime", "begin")
_PYTHON = ("pythoncode", "pythonbegin", "pythonprepend", "pythonappend")


class Directive(Struct, frozen=True):
    """`%name(options) subject`. `body` has the offsets of what its braces hold, if that is read as C++."""

    name: str
    options: str
    subject: str
    start: int
    end: int
    body: tuple[int, int] | None = None

    @property
    def is_pattern(self) -> bool:
        """Whether it renames by a rule, such as `%rename("%(undercase)s", %$isfunction) ""`."""
        new, *tests = split(self.options) or [""]
        return self.name == "rename" and (bool(tests) or ("%" in new and new != '"%s"'))

    @property
    def file(self) -> str:
        """The file that the directive includes or imports; empty for any other directive."""
        found = _FILE.match(self.subject) if self.name in ("include", "import") else None
        return found[1] if found else ""


def directives(text: bytes) -> Iterator[Directive]:
    """A file's directives in order, including those inside an `%extend`."""
    code, position = _code(text), 0
    while found := _START.search(code, position):
        name, at = found[1].decode(), found.end()
        options = b""
        if name != "define" and (opening := re.compile(rb"[ \t]*\(").match(code, at)) and name != VERBATIM:
            at = _closing(code, opening.end() - 1)
            options = text[opening.end() : at - 1]
        subject_end, end, body = _extent(code, name, at, found.start())
        subject = text[at:subject_end].decode(errors="replace").strip()
        yield Directive(name, options.decode(errors="replace").strip(), subject, found.start(), end, body)
        position = body[0] if body and name == "extend" else max(end, found.end())


def _code(text: bytes) -> bytes:
    """The text without comments and strings. Python's code is blanked first, since its quotes are not C's."""
    python = re.finditer(rb"%python\w+[^\n{]*\s*%\{(.*?)%\}", text, re.DOTALL)
    return blank_comments_and_literals(blank(text, [each.span(1) for each in python]))


def _extent(code: bytes, name: str, at: int, start: int) -> tuple[int, int, tuple[int, int] | None]:
    """Where a directive's subject ends, where it does itself, and its body."""
    if name == "define":
        end = _after(code, b"%enddef", at)
        return end - len(b"%enddef"), end, None
    if name == VERBATIM:
        end = _after(code, b"%}", at)
        return start, end, (at, end - 2)
    position = at
    while stop := _STOP.search(code, position):
        if stop[0] in (b"%{", b"{"):
            end = _after(code, b"%}", stop.end()) if stop[0] == b"%{" else _closing(code, stop.start())
            body = (stop.end(), end - len(stop[0])) if name in (*_COMPILED, "extend") else None
            return stop.start(), end, body
        if stop[0] == b"(":
            position = _closing(code, stop.start())
        elif (
            stop[0] == b"\n"
            and name not in ("include", "import")
            and (name in _NAMING or _GOES_ON.match(code, stop.start()))
        ):
            position = stop.end()
        else:
            return stop.start(), stop.end(), None
    return len(code), len(code), None


def _after(code: bytes, word: bytes, start: int) -> int:
    found = code.find(word, start)
    return len(code) + len(word) if found < 0 else found + len(word)


def _closing(code: bytes, opening: int) -> int:
    """The offset after the bracket that closes one; past the end when none does."""
    depth = 0
    for bracket in _BRACKETS[code[opening : opening + 1]].finditer(code, opening):
        depth += 1 if bracket[0] in b"({" else -1
        if not depth:
            return bracket.end()
    return len(code) + 1


def _unread(directive: Directive) -> str:
    """Why the bindings may not be as they seem; empty when a directive hides nothing."""
    if directive.name in _PYTHON:
        return "Python in an interface file is not read"
    if directive.name == "define" and re.search(r"%(?:inline|extend|python)", directive.subject):
        return "bindings may be missing: the code in a macro is not read"
    return "bindings may have other names: this pattern is not applied" * directive.is_pattern


def extract(text: bytes, masked: tuple[str, ...]) -> tuple[CppFacts, list[Gap], bool]:
    """The C++ that the file holds, its gaps, and whether it starts a module. What extends a class is its member."""
    found, lines = list(directives(text)), Lines(text)
    hidden, gaps = list[tuple[int, int]](), set[Gap]()
    for each in found:
        end = min(each.end, len(text))
        hidden += [(each.start, each.body[0]), (min(each.body[1], end), end)] if each.body else [(each.start, end)]
        if reason := f"%{each.name} without its end" if each.end > len(text) else _unread(each):
            gaps.add(Gap(lines.at(each.start), lines.at(max(end - 1, each.start)), reason))
    facts, own = extract_plain(blank(text, sorted(each for each in hidden if each[0] < each[1])), masked)
    facts.includes += (Include(each.file, lines.at(each.start), False) for each in found if each.file)
    for each in (each for each in found if each.name == "extend" and each.body and each.subject):
        first, last = lines.at(each.start), lines.at(min(each.end, len(text)) - 1)
        for function in (function for function in facts.functions if first <= function.line <= last):
            function.qualifier = tuple(part.strip() for part in each.subject.partition("<")[0].split("::") if part)
            function.traits &= ~Trait.LOCAL
    return facts, sorted({*gaps, *own}), any(each.name == "module" for each in found)
