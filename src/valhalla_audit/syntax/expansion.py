"""Expand macros in a snippet, as the preprocessor would."""

import re
from collections.abc import Callable
from functools import lru_cache

from valhalla_audit.syntax.directives import Define
from valhalla_audit.syntax.snippet import SPACE, Literals, arguments, line_at, mark, unmarked

MAX_DEPTH = 64
_COST_OF_A_USE = 40  # in characters
MAX_GROWTH = 2_000_000  # characters that expansion may add to one snippet

_WORD = re.compile(r"\b[A-Za-z_]\w*")
_OPENING = re.compile(rf"{SPACE}*\(")
_LAST_WORD = re.compile(r"\b[A-Za-z_]\w*\Z")
_OPTIONAL = re.compile(r"\b__VA_OPT__\s*(?=\()")
_BODY_TOKEN = re.compile(r'"\d+"|\w+|##|\S|\s+')


class ExpansionLimitError(Exception):
    """A snippet's macros nest or grow past the limits."""


class MacroExpander:
    """Expands one snippet. `lookup(name, line)` gives the definition to use, or None to leave a word alone."""

    def __init__(self, literals: Literals, lookup: Callable[[str, int], Define | None], known: Callable[[str], bool]):
        self.used: list[tuple[int, Define]] = []  # each expansion, with the line that caused it
        self._literals = literals
        self._lookup = lookup
        self._known = known
        self._budget = MAX_GROWTH

    def expand(self, snippet: str, line: int, active: tuple[str, ...] = (), depth: int = 0) -> str:
        """A snippet with its macros expanded. `line` is the line in force before its first mark."""
        if depth > MAX_DEPTH:
            raise ExpansionLimitError(f"macros nested more than {MAX_DEPTH} deep")
        pieces: list[str] = []
        copied, seen, here = 0, 0, line
        for word in _WORD.finditer(snippet):
            if word.start() < copied or not self._known(word[0]):
                continue
            here, seen = _line_after(snippet[seen : word.start()], here), word.start()
            name, text, end = word[0], "", word.end()
            while name not in active and (step := self._use(name, snippet, (seen, end), here, active, depth)):
                replacement, end = step
                # A macro may expand to the name of another, which takes its arguments from the text that follows.
                tail = _LAST_WORD.search(replacement[-200:].rstrip())
                if not tail or tail[0] == name or not _OPENING.match(snippet, end):
                    name, text = "", text + replacement
                    break
                name, text = tail[0], text + replacement.rstrip().removesuffix(tail[0])
            if text or name != word[0]:
                last = _line_after(snippet[seen:end], here)
                pieces += (snippet[copied : word.start()], " ", text, name, " " if last == here else mark(last))
                copied = end
        return "".join([*pieces, snippet[copied:]])

    def _use(
        self, name: str, snippet: str, span: tuple[int, int], line: int, active: tuple[str, ...], depth: int
    ) -> tuple[str, int] | None:
        start, end = span
        define = self._lookup(name, line) if self._known(name) else None
        if define is None:
            return None
        given: dict[str, str] = {}
        if define.parameters is not None:
            opening = _OPENING.match(snippet, end)
            call = arguments(snippet, opening.end() - 1) if opening else None
            if not opening or not call:
                self._spend(len(snippet) - end if opening else 0)  # on the search for a closing bracket
                return None
            first_line = _line_after(snippet[start : opening.end()], line)
            given, end = _bind(define.parameters, call[0], first_line, line), call[1]
        self.used.append((line, define))
        text = self._substitute(define, given, lambda argument: self.expand(argument, line, active, depth + 1))
        return self.expand(text, line, (*active, name), depth + 1), end

    def _spend(self, characters: int) -> None:
        self._budget -= characters
        if self._budget < 0:
            raise ExpansionLimitError(f"macros expand to more than {MAX_GROWTH:,} characters")

    def _substitute(self, define: Define, given: dict[str, str], expand: Callable[[str], str]) -> str:
        body = self._literals.extract(define.body)
        while (optional := _OPTIONAL.search(body)) and (call := arguments(body, optional.end())):
            kept = ",".join(call[0]) if unmarked(given.get("__VA_ARGS__", "")) else ""
            body = body[: optional.start()] + kept + body[call[1] :]
        tokens = _tokens(body)
        expanded: dict[str, str] = {}
        result: list[str] = []
        for index, token in enumerate(tokens):
            previous = tokens[index - 1] if index else ""
            if token not in given:
                result.append("" if token in ("#", "##") else token)
            elif previous == "#":
                result.append(self._literals.quote(self._literals.restore(given[token])))
            elif previous == "##" and tokens[index - 2] == "," and not unmarked(given[token]):
                result[-2] = ""
            elif "##" in (previous, *tokens[index + 1 : index + 2]) and tokens[index - 2 : index] != [",", "##"]:
                result.append(unmarked(given[token]))
            else:
                if token not in expanded:
                    expanded[token] = expand(given[token])
                result.append(expanded[token])
        self._spend(sum(map(len, result)) + _COST_OF_A_USE)
        return "".join(result)


@lru_cache(maxsize=4096)
def _tokens(body: str) -> list[str]:
    return _BODY_TOKEN.findall(re.sub(r"\s*##\s*", "##", re.sub(r"#\s+", "#", body)))


def _line_after(piece: str, line: int) -> int:
    """The line in force after a piece. Only the piece is searched, so a long line is not read again for each macro."""
    return line_at(piece, len(piece), line)


def _bind(parameters: tuple[str, ...], values: list[str], first_line: int, line: int) -> dict[str, str]:
    """Pair parameters with arguments. An argument on another line than the macro's name keeps its own."""
    placed, current = [], first_line
    for value in values:
        last = _line_after(value, current)
        placed.append(value.strip() if current == last == line else mark(current) + value + mark(line))
        current = last
    given = dict.fromkeys(parameters, "") | dict(zip(parameters, placed, strict=False))
    if parameters and parameters[-1].endswith("..."):
        given[parameters[-1][:-3] or "__VA_ARGS__"] = ",".join(placed[len(parameters) - 1 :])
    return given
