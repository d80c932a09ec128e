"""The code that rules are tried on."""

from collections.abc import Iterable
from functools import cache

from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.link.linker import Linker
from valhalla_audit.source.selection import path_matcher
from valhalla_audit.templates.rule_base import RuleBase


class Inspection:
    """One project's linker, with what several rules would each work out."""

    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.index = linker.index
        self.cpp = linker.cpp
        self.path_matcher = cache(path_matcher)

    def covers(self, rule: RuleBase, path: str) -> bool:
        matches = self.path_matcher(rule.paths)
        return matches is None or matches(path)

    def mentioning(self, rule: RuleBase, words: Iterable[str]) -> list[Function]:
        """The C++ functions in the rule's paths whose text has one of the words, in source order."""
        found = {function for word in words for function in self.cpp.mentioning(word)}
        chosen = (function for function in found if self.covers(rule, function.path))
        return sorted(chosen, key=lambda function: (function.path, function.line, function.name, function.parameters))
