"""Patterns of names, as rules, templates and commands write them."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cache
from typing import Literal

from msgspec import Struct


class Syntax(Struct, frozen=True):
    """How a pattern is read.

    With `part` wildcards, `*` stands for any piece of one part of a name. With `shell` wildcards it also runs across
    parts, and `?` and `[...]` count too. A match ends with the name, and starts with it or after one of `starts_after`.
    With `one_separator`, `.` is the same as `::`, and a pattern that starts with `::` must match the whole name.
    """

    wildcards: Literal["none", "part", "shell"]
    starts_after: tuple[str, ...] = ()
    one_separator: bool = False


RULE = Syntax("part", (".",), one_separator=True)
LITERAL = Syntax("none", (".",), one_separator=True)
SEARCH = Syntax("shell", (".",), one_separator=True)
GLOB = Syntax("shell")
GLOB_OF_END = Syntax("shell", ("::", "."))
GLOB_OF_CPP_END = Syntax("shell", ("::",))


def split_name(name: str) -> list[str]:
    return [part for part in name.replace("::", ".").split(".") if part]


class Patterns:
    """A name matches when any of the patterns fits it."""

    def __init__(self, texts: Iterable[str], syntax: Syntax = RULE, any_case: bool = False) -> None:
        self.texts = tuple(texts)
        self._syntax = syntax
        self._any_case = any_case
        self._known: dict[str, bool] = {}

    def __hash__(self) -> int:
        return hash(self.texts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patterns) and self._terms == other._terms

    def __bool__(self) -> bool:
        return bool(self.texts)

    def __str__(self) -> str:
        return " or ".join(self.texts)

    def __contains__(self, name: str) -> bool:
        return self.matches(name)

    @property
    def _terms(self) -> tuple[tuple[str, ...], Syntax, bool]:
        return self.texts, self._syntax, self._any_case

    def matches(self, name: str) -> bool:
        known = self._known.get(name)
        if known is None:
            spelled = ".".join(split_name(name)) if self._syntax.one_separator else name
            is_name = bool(spelled) or not self._syntax.one_separator
            known = self._known[name] = is_name and _compiled(*self._terms).fullmatch(spelled) is not None
        return known

    def may_match(self, last: str) -> bool:
        """Whether a name with this last part would match, given the right scope."""
        return _last_parts(*self._terms).matches(last)


@cache
def _last_parts(texts: tuple[str, ...], syntax: Syntax, any_case: bool) -> Patterns:
    return Patterns((part for text in texts for part in split_name(text)[-1:]), syntax, any_case)


@cache
def _compiled(texts: tuple[str, ...], syntax: Syntax, any_case: bool) -> re.Pattern[str]:
    either = "|".join(_expression(text, syntax) for text in texts) or "(?!)"
    return re.compile(either, re.DOTALL | (re.IGNORECASE if any_case else 0))


def _expression(text: str, syntax: Syntax) -> str:
    is_whole = not syntax.starts_after or (syntax.one_separator and text.startswith("::"))
    scope = "" if is_whole else f"(?:.*(?:{'|'.join(map(re.escape, syntax.starts_after))}))?"
    if syntax.one_separator and not (text := ".".join(split_name(text))):
        return "(?!)"
    if syntax.wildcards == "shell":
        return scope + translate(text)
    return scope + (re.escape(text) if syntax.wildcards == "none" else r"\.".join(map(_part, text.split("."))))


def _part(text: str) -> str:
    """The pieces between stars are matched once each, so that no pattern can take long."""
    first, *rest = map(re.escape, text.split("*"))
    return first + "".join(f"(?>[^.]*?{each})" for each in rest[:-1]) + "".join(f"[^.]*{each}" for each in rest[-1:])
