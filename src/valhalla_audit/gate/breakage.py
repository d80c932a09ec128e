"""Code that no compiler and no version of Python can take.

A gap in parsing proves nothing: the code may use a macro, an extension or a newer form that the grammar lacks.
"""

import ast
import re
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from valhalla_audit.model.coverage import Gap
from valhalla_audit.source.selection import suffix_of
from valhalla_audit.syntax.directives import Directives, read_directives
from valhalla_audit.syntax.lexical import PYTHON_COMMENT_OR_LITERAL, Lines, blank, blank_comments_and_literals
from valhalla_audit.syntax.masking import MACRO_NAME

Macros = Callable[[str], list[str]]
"""The bodies that a tree gives a macro of this name."""

_CONFLICT = re.compile(rb"(?ms)^<{7} .*?^={7}$.*?^>{7} ")
_UNMATCHED_DIRECTIVE = re.compile(r"#\w+ without #\w+")
_BRACKET = re.compile(rb"[][(){}]")
_BRACKET_OR_DANGLING = re.compile(rb"[()]|(?P<operator>(?<!\+)\+|(?<!-)-|[/%|=])\s*;")
_OPERATOR_NAME = re.compile(rb"\boperator\W*\Z")
_OPENS = dict(zip(b")]}", b"([{", strict=True))
_WORD = re.compile(rb"[A-Za-z_]\w*")
_LEADING_MACRO = re.compile(rf"(?:\A|[;{{}})]|\belse)\s*({MACRO_NAME})".encode())
_ONCE = re.compile(rb"(?m)^\s*#\s*(?:pragma\s+once|ifndef\s+(\w+)\s*#\s*define\s+\1\b)")
_WHOLE_FILES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")

_C_STACK_DEPTH = 1_000  # `ast` recurses in C, where the depth that an open project allows would crash
_LEXICAL = re.compile(r"was never closed|^unmatched|does not match opening|^unterminated|^invalid character")
_INTERPOLATED = re.compile(r"""(?i)\b[rft]?[ft]r?["']""")  # newer Pythons nest quotes and line breaks in these
_NEVER_PYTHON = re.compile(r"= +=|, *,|(?:[^*/,(\s] *[-+%&|^=<>]|\b(?:and|or|not|in|is))\s*$")
_LITERAL_OR_COMMENT = re.compile(PYTHON_COMMENT_OR_LITERAL, re.DOTALL)


def native_fault(path: str, text: bytes, before: bytes, macros: Macros) -> Gap | None:
    """A certain syntax error in a C or C++ file, if it has one.

    `before` is the same file when it was sound, or empty. It shows which macros stand for no bracket.
    """
    code = blank_comments_and_literals(text)
    found = read_directives(text, code, path.endswith(".c"))
    if conflict := _CONFLICT.search(code):
        return _at(text, conflict.start(), "it has the marks of a merge conflict")
    if unmatched := [gap for gap in found.gaps if _UNMATCHED_DIRECTIVE.match(gap.reason)]:
        return unmatched[0]
    if b"x" not in blank_comments_and_literals(text + b"\n\nx")[-1:]:
        return _at(text, text.rfind(b"/*"), "a comment is never closed")
    live = blank(found.code, found.layout.dead)
    unbalanced = dict(_unbalanced(live, found))
    if not unbalanced:
        return _dangling(live, found)
    # A fragment may be one half of a pair of files, and a branch one half of a pair of branches.
    is_whole = suffix_of(path) in _WHOLE_FILES or bool(_ONCE.search(text))
    if is_whole and list(unbalanced) == [""] and not _may_hide_a_bracket(live, before, macros):
        return _at(text, unbalanced[""], f"unbalanced `{chr(live[unbalanced['']])}`")
    return None


def _unbalanced(code: bytes, found: Directives) -> Iterator[tuple[str, int]]:
    """Each `#if` condition whose own brackets do not pair up, with the offset of one that is left."""
    open_: dict[str, list[int]] = defaultdict(list)
    stray: dict[str, int] = {}
    lines = Lines(code)
    for bracket in _BRACKET.finditer(code):
        at = bracket.start()
        condition = found.layout.condition_at(lines.at(at))
        stack = open_[condition]
        if code[at] not in _OPENS:
            stack.append(at)
        elif stack and code[stack[-1]] == _OPENS[code[at]]:
            stack.pop()
        else:
            stray.setdefault(condition, stack[-1] if stack else at)
    yield from ({condition: stack[-1] for condition, stack in open_.items() if stack} | stray).items()


def _dangling(code: bytes, found: Directives) -> Gap | None:
    """An operator with no second operand. Between parentheses, a macro may take anything."""
    depth, lines = 0, Lines(code)
    for mark in _BRACKET_OR_DANGLING.finditer(code):
        depth += (mark[0] == b"(") - (mark[0] == b")")
        if mark["operator"] and not depth and not _OPERATOR_NAME.search(code, max(mark.start() - 20, 0), mark.start()):
            first, last = lines.at(mark.start()), lines.at(mark.end())
            if first == last and not found.layout.condition_at(first):
                return Gap(first, first, f"nothing follows `{mark['operator'].decode()}`")
    return None


def _may_hide_a_bracket(code: bytes, before: bytes, macros: Macros) -> bool:
    """Whether a macro that was added or removed could stand for a bracket.

    The tree's own macros are judged by their bodies, and any other by where it stands.
    """
    old = blank_comments_and_literals(before)
    now, then = Counter(_WORD.findall(code)), Counter(_WORD.findall(old))
    changed = {word.decode() for word in (now - then) + (then - now)}
    leading = {each.decode() for each in _LEADING_MACRO.findall(code) + _LEADING_MACRO.findall(old)}
    if any(not macros(name) for name in changed & leading):
        return True
    pending = sorted(changed)
    for name in pending:
        for body in (blank_comments_and_literals(each.encode()) for each in macros(name)):
            if any(body.count(closing) != body.count(opening) for closing, opening in _OPENS.items()):
                return True
            inner = {word.decode() for word in _WORD.findall(body)} - changed
            changed |= inner
            pending += sorted(inner)
    return False


def _at(text: bytes, offset: int, reason: str) -> Gap:
    line = Lines(text).at(offset)
    return Gap(line, line, reason)


def python_fault(text: bytes, gaps: list[Gap]) -> Gap | None:
    """A certain syntax error in a Python file, if it has one. `gaps` are those that indexing found in it.

    Indexing lets bad indentation pass. Any other error counts only if both indexing and this Python's parser meet one.
    """
    error = _syntax_error(text)
    if error is None or isinstance(error, TabError):
        return None
    line, written = error.lineno or 1, error.text or ""
    if isinstance(error, IndentationError):
        return Gap(line, line, error.msg)
    if not gaps or _INTERPOLATED.search(written):
        return None
    if conflict := _CONFLICT.search(text):
        return _at(text, conflict.start(), "it has the marks of a merge conflict")
    if _leaves_a_bracket_open(text.decode()):
        return Gap(line, line, error.msg)
    code = _LITERAL_OR_COMMENT.sub(lambda each: "" if each[0][0] == "#" else "0", written)
    lacks_colon = error.msg == "expected ':'" and ":" not in code and "[" not in code
    is_ill_formed = _is_balanced(code) and (error.offset or 0) >= len(code.rstrip()) - 4 and _NEVER_PYTHON.search(code)
    return Gap(line, line, error.msg) if _LEXICAL.search(error.msg) or lacks_colon or is_ill_formed else None


def _leaves_a_bracket_open(text: str) -> bool:
    """Whether brackets do not pair up. False where quotes in an f-string's field make it hard to tell what is code."""
    literals = _LITERAL_OR_COMMENT.finditer(text)
    fields = (each[0] for each in literals if _INTERPOLATED.search(text[max(each.start() - 3, 0) : each.start() + 1]))
    is_plain = all(each.count("{") == each.count("}") for each in fields)
    return is_plain and not _is_balanced(_LITERAL_OR_COMMENT.sub("", text))


def _is_balanced(code: str) -> bool:
    return all(code.count(opening) == code.count(closing) for opening, closing in ("()", "[]", "{}"))


def _syntax_error(text: bytes) -> SyntaxError | None:
    limit = sys.getrecursionlimit()
    try:
        sys.setrecursionlimit(_C_STACK_DEPTH)
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text.decode())
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return None
    finally:
        sys.setrecursionlimit(limit)
    return None
