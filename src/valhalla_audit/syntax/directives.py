"""Read a file's preprocessor lines: includes, macro definitions, and the `#if` condition of every line."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from valhalla_audit.model.condition import Configuration, conjoin, negate, normalise, satisfiable
from valhalla_audit.model.coverage import Gap
from valhalla_audit.syntax.lexical import DIRECTIVE_REST, Lines, blank, blank_comments

MAX_NESTING = 200
MAX_BRANCHES = 200  # of one `#if`, whose conditions spell out each test before them
_NO_EARLIER_BRANCH = "!an_earlier_branch()"

_DIRECTIVE = re.compile(rf"#(?:[ \t]|/\*.*?\*/|\\\n)*+(\w*)({DIRECTIVE_REST})".encode(), re.DOTALL)
_CONTINUATION = re.compile(r"(?:\\[ \t]*)?\n")
_INCLUDE = re.compile(r'([<"])([^>"]+)[>"]')
_DEFINE = re.compile(r"(\w+)(?:\(([^)]*)\))?\s*(.*)", re.DOTALL)
_GUARD_TEST = re.compile(r"!defined\((\w+)\)")
_CONTINUES_A_STATEMENT = re.compile(rb"\{|else\b|catch\b")
_AS_CPP = Configuration(["__cplusplus=any"])
_AS_C = Configuration(undefines=["__cplusplus"])


class Include(Struct, array_like=True, gc=False):
    name: str
    line: int
    angled: bool


class Define(Struct, array_like=True, eq=False, gc=False):
    """A macro. `parameters` is None for one that takes no arguments; `path` is filled in by the index."""

    name: str
    line: int
    end_line: int
    parameters: tuple[str, ...] | None
    body: str
    path: str = ""


class Branch(Struct, array_like=True, frozen=True, gc=False):
    """One branch of an `#if`, by its offsets."""

    start: int
    end: int
    condition: str


class ConditionLayout(Struct, array_like=True):
    """Where the conditions of a file change, and which text cannot be parsed beside which."""

    lines: list[int] = []
    conditions: list[str] = []
    dead: list[tuple[int, int]] = []
    splits: list[list[Branch]] = []  # groups whose branches are halves of one construct

    def condition_at(self, line: int) -> str:
        index = bisect_right(self.lines, line)
        return self.conditions[index - 1] if index else ""

    def variants(self, start: int, end: int) -> Iterator[tuple[str, list[tuple[int, int]]]]:
        """The ways to read the text between two offsets, with one branch of each split group in each.

        Gives each way's condition, and the spans to blank, counted from `start`.
        """
        groups = [group for group in self.splits if group[0].start < end and start < group[-1].end]
        groups.sort(key=lambda group: group[0].start)
        unseen = [branch for group in groups for branch in _around(group, start) or group]
        while True:
            kept, hidden = _variant(groups, start, unseen)
            spans = self.dead + [(branch.start, branch.end) for branch in hidden]
            inside = [(max(low - start, 0), high - start) for low, high in spans if low < end and start < high]
            yield conjoin(*(branch.condition for branch in kept)), inside
            unseen = [branch for branch in unseen[1:] if branch not in kept]
            if not unseen:
                return


def _around(group: list[Branch], offset: int) -> list[Branch]:
    return [branch for branch in group if branch.start < offset < branch.end]


def _variant(groups: list[list[Branch]], start: int, unseen: list[Branch]) -> tuple[list[Branch], list[Branch]]:
    """The branches to keep and to hide: the first unseen one, and as many other unseen ones as agree with it."""
    kept: list[Branch] = []
    hidden: list[Branch] = []
    wanted = unseen[0] if unseen else Branch(start, start, "")
    for group in groups:
        if not _around(hidden, group[0].start):
            fitting = [branch for branch in group if satisfiable(conjoin(wanted.condition, branch.condition))] or group
            choices = _around(group, start) or _around(group, wanted.start + 1) or fitting
            kept.append(next((branch for branch in choices if branch in unseen), choices[0]))
            hidden += (branch for branch in group if branch is not kept[-1])
    return kept, hidden


class Directives(Struct):
    """All that a file's preprocessor lines say. `code` is the text given, with its preprocessor lines blanked."""

    code: bytes
    layout: ConditionLayout
    includes: list[Include] = []
    defines: list[Define] = []
    gaps: list[Gap] = []


@dataclass
class _Group:
    language: Configuration
    outer: str
    line: int
    untaken: str = ""  # that no branch so far was taken
    tests: int = 0
    start: int = 0
    condition: str = ""
    branches: list[Branch] = field(default_factory=list)


def find_directives(text: bytes, code: bytes) -> Iterator[re.Match[bytes]]:
    """Each preprocessor line with its continuations. `code` is `text` with its comments blanked."""
    position = 0
    while (position := code.find(b"#", position)) >= 0:
        match = _DIRECTIVE.match(text, position)
        assert match
        if not code[code.rfind(b"\n", 0, position) + 1 : position].strip():
            yield match
        position = match.end()


def read_directives(text: bytes, code: bytes, is_c: bool = False) -> Directives:
    """Read all of a file's preprocessor lines.

    `code` is `text` with its comments and literals blanked. Any file but a C source is read as C++.
    """
    language = _AS_C if is_c else _AS_CPP
    matches = list(find_directives(text, code))
    found = Directives(blank(code, [match.span() for match in matches]), ConditionLayout())
    lines = Lines(text)
    stack: list[_Group] = []
    for number, match in enumerate(matches):
        word, line = match[1].decode(), lines.at(match.start())
        rest = _CONTINUATION.sub(" ", blank_comments(match[2]).decode(errors="replace")).strip()
        condition = stack[-1].condition if stack else ""
        if word in ("if", "ifdef", "ifndef"):
            if len(stack) == MAX_NESTING:
                found.gaps.append(Gap(line, lines.at(len(text)), f"#if nested more than {MAX_NESTING} deep"))
                found.layout.dead.append((match.start(), len(text)))
                return found
            stack.append(_Group(language, condition, line))
            test = _test(word, rest, language)
            _open_branch(found, stack[-1], "" if _is_guard(test, matches, number, found.code) else test, match, line)
        elif word in ("elif", "elifdef", "elifndef", "else", "endif"):
            if not stack:
                found.gaps.append(Gap(line, line, f"#{word} without #if"))
                continue
            _close_branch(found, stack[-1], match.start())
            if word == "endif":
                _close_group(found, stack.pop(), line)
            else:
                _open_branch(found, stack[-1], "" if word == "else" else _test(word[2:], rest, language), match, line)
        elif not language.allows(condition):
            continue
        elif word in ("include", "include_next", "import") and (include := _INCLUDE.match(rest)):
            found.includes.append(Include(include[2].replace("\\", "/"), line, include[1] == "<"))
        elif word == "define" and (define := _DEFINE.match(rest)):
            names = None if define[2] is None else tuple(filter(None, "".join(define[2].split()).split(",")))
            found.defines.append(Define(define[1], line, lines.at(match.end()), names, " ".join(define[3].split(" "))))
    found.gaps += [Gap(group.line, group.line, "#if without #endif") for group in stack]
    return found


def _test(word: str, rest: str, language: Configuration) -> str:
    name = "".join(rest.split()[:1])
    test = normalise({"ifdef": f"defined({name})", "ifndef": f"!defined({name})"}.get(word, rest))
    return test if language.allows(negate(test)) else ""


def _is_guard(test: str, matches: list[re.Match[bytes]], number: int, code: bytes) -> bool:
    """An include guard: `#ifndef X` before any code, with `#define X` next and the file's last `#endif` to close it."""
    name = _GUARD_TEST.fullmatch(test)
    if not name or number + 1 == len(matches) or matches[number + 1][1] != b"define":
        return False
    depth = 0
    for index in range(number, len(matches)):
        last = matches[index]
        depth += last[1].startswith(b"if") - (last[1] == b"endif")
        if depth == 0 or (depth == 1 and last[1].startswith(b"el")):
            break
    defined = blank_comments(matches[number + 1][2]).split()
    if last[1] != b"endif" or defined[1:] not in ([], [b"1"]):
        return False
    whole_file = last is matches[-1] and not (code[: matches[number].start()].strip() or code[last.end() :].strip())
    # Guards are often mistyped, or leave an include or a closing brace outside.
    return whole_file or (defined[:1] == [name[1].encode()] and last is not matches[number + 2])


def _open_branch(found: Directives, group: _Group, test: str, match: re.Match[bytes], line: int) -> None:
    group.start = match.end()
    group.condition = conjoin(group.outer, group.untaken, test)
    if group.language.allows(test) and group.language.allows(group.untaken):
        group.tests += 1
        is_short = group.tests < MAX_BRANCHES or not test
        group.untaken = conjoin(group.untaken, negate(test)) if is_short else _NO_EARLIER_BRANCH
    found.layout.lines.append(line + 1)
    found.layout.conditions.append(group.condition)


def _close_branch(found: Directives, group: _Group, end: int) -> None:
    if not group.language.allows(group.condition):
        found.layout.dead.append((group.start, end))
    elif found.code[group.start : end].strip():
        group.branches.append(Branch(group.start, end, group.condition))


def _close_group(found: Directives, group: _Group, line: int) -> None:
    found.layout.lines.append(line + 1)
    found.layout.conditions.append(group.outer)
    if len(group.branches) < 2:
        return
    start = group.branches[0].start
    before = found.code[max(start - 2000, 0) : start].rstrip()[-1:]
    if before not in b";{}:,()" or not all(_stands_alone(found.code[b.start : b.end].strip()) for b in group.branches):
        found.layout.splits.append(group.branches)


def _stands_alone(code: bytes) -> bool:
    balanced = code.count(b"{") == code.count(b"}") and code.count(b"(") == code.count(b")")
    return balanced and code[-1] in b";}," and not _CONTINUES_A_STATEMENT.match(code)
