"""The code that rules are tried on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Protocol

from msgspec import Struct

from valhalla_audit.checks.guards import Guards
from valhalla_audit.checks.numerics.survey import Survey, survey
from valhalla_audit.checks.outcome import Site
from valhalla_audit.checks.path_class import Classifier
from valhalla_audit.checks.timeline import Moment, Timeline
from valhalla_audit.checks.uses import Use, uses_in
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Variable
from valhalla_audit.link.cpp import entries
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppFrame
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.linker import Linker
from valhalla_audit.locate.grep import Query, cpp_definitions
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.findings import Certainty
from valhalla_audit.model.patterns import Patterns, split_name
from valhalla_audit.source.selection import path_matcher

MAX_CALLERS_READ = 200
MAX_WORDS = 2_000

Holder = Function | Variable


class Scoped(Protocol):
    @property
    def paths(self) -> tuple[str, ...]: ...


class Call(Struct, frozen=True):
    """A use, with the function or the initialised variable that it stands in."""

    holder: Holder
    use: Use


class Inspection:
    """One project's linker, with what several rules would each work out."""

    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.index = linker.index
        self.cpp = linker.cpp
        self.classifier = Classifier(linker.plan.settings.guards)
        self.guards = cache(Guards)
        self.uses = cache(uses_in)
        self.words = cache(self._words)
        self.timeline = cache(lambda reading, block: Timeline(reading, block, self.uses(reading)))
        self._matcher = cache(path_matcher)

    @cached_property
    def numerics(self) -> Survey:
        return survey(self.linker)

    def covers(self, rule: Scoped, path: str) -> bool:
        matches = self._matcher(rule.paths)
        return matches is None or matches(path)

    def mentioning(self, rule: Scoped, words: Iterable[str]) -> list[Function]:
        """The C++ functions in the rule's paths whose text has one of the words, in source order."""
        return [holder for holder in self.holders(rule, words) if isinstance(holder, Function)]

    def holders(self, rule: Scoped, words: Iterable[str]) -> list[Holder]:
        """The same, with the variables whose initialisers have one."""
        found: list[Holder] = []
        for path, present in self._files(rule, words).items():
            variables = self.cpp.catalogue.active([each for each in self.index.cpp(path).variables if each.value])
            holders: list[Holder] = [*self.cpp.catalogue.definitions(path), *variables]
            holders.sort(key=lambda each: each.line)
            found += (each for each in holders if any(self._spells(each, word) for word in present))
        return found

    def _words(self, patterns: Patterns) -> list[str]:
        """The identifiers of which a use of the patterns must spell one, be it through the tree's own macros."""
        words = dict.fromkeys(word for text in patterns.texts for word in self._spellings(text))
        pending = list(words)
        for word in pending:
            spelt = re.compile(rf"\b{re.escape(word)}\b")
            for path in self.cpp.catalogue.mentioning(word):
                macros = [d.name for d in self.index.cpp(path).defines if word in d.body and spelt.search(d.body)]
                pending += [name for name in macros if name not in words]
                words |= dict.fromkeys(macros)
        return list(words)

    def calls(self, rule: Scoped, patterns: Patterns) -> tuple[list[Call], list[Site]]:
        """Every use of the patterns in the rule's paths, and the places where there may be another."""
        words = self.words(patterns)
        calls, doubts = [], list(self.unread(rule, words))
        for holder in self.holders(rule, words):
            for use in self.uses(self.cpp.reading(holder)):
                if use.is_one_of(patterns):
                    calls.append(Call(holder, use))
                elif use.vague and use.last in words:
                    doubts.append(self.site(Call(holder, use), f"the class of this {use.last} is not known"))
        return calls, doubts

    def unread(self, rule: Scoped, words: Sequence[str]) -> Iterator[Site]:
        """The lines that have one of the words and were not understood."""
        for path, present in self._files(rule, words).items():
            for gap in self.index.gaps(path):
                rows = range(gap.line, gap.end_line + 1)
                line = next((row for row in rows if set(present) & set(self.cpp.words_on(path, row))), 0)
                if line:
                    yield Site(path=path, line=line, message=f"this line was not read: {gap.reason}")
        for holder in self.holders(rule, words):
            reading = self.cpp.reading(holder)
            for node in () if reading.body.whole else reading.nodes:
                if isinstance(node, ir.Unparsed) and set(words) & set(self.cpp.words_on(holder.path, node.line)):
                    yield Site(path=holder.path, line=node.line, message="this line was not understood")

    def site(self, call: Call, message: str, steps: Iterable[Step] = (), confidence: Certainty = "high") -> Site:
        use = call.use
        return Site(
            path=use.path,
            line=use.line,
            message=message,
            function=self.name(call.holder),
            subject=use.name,
            steps=(*steps, Step(use.path, use.line, use.name)),
            condition=use.reading.condition(use.node),
            confidence=confidence,
        )

    def name(self, holder: Holder) -> str:
        return self.cpp.symbol(holder).name

    def witness(self, reading: Reading, node: ir.Node) -> list[Step]:
        """The tests that decide whether a node runs, but for the checks that earlier steps did not fail."""
        guards = self.guards(reading)
        deciding = (guard for guard in guards.of(node) if not self.classifier.is_check(guards, guard))
        return [guard.step(reading.body.path) for guard in deciding]

    def when(self, use: Use) -> tuple[Timeline, list[Moment]]:
        """When a use runs. One in a lambda that its function neither calls nor defers is placed in that lambda."""
        ancestors = (parent for parent, _ in self.guards(use.reading).ancestry(use.node))
        lambdas = [parent.body for parent in ancestors if isinstance(parent, ir.Lambda)]
        for block in (use.reading.body.block, *reversed(lambdas)):
            timeline = self.timeline(use.reading, block)
            if moments := timeline.moments(use.node):
                break
        return timeline, moments

    def callers(self, function: Function) -> Iterator[Call | None]:
        """The places in the tree that call a function or hand it over. They end with None when there are too many."""
        symbol = self.cpp.symbol(function)
        for number, frame in enumerate(entries.callers(self.cpp, symbol)):
            if number == MAX_CALLERS_READ:
                yield None
                return
            if isinstance(frame, CppFrame) and frame.function:
                for node in _leading_to(function, frame):
                    given = node.arguments if isinstance(node, ir.Call | ir.New | ir.Declare | ir.Initialise) else None
                    yield Call(frame.function, Use(frame.reading, node, symbol.name, given or ()))

    def _files(self, rule: Scoped, words: Iterable[str]) -> dict[str, list[str]]:
        present: dict[str, list[str]] = {}
        for word in words:
            for path in self.cpp.catalogue.mentioning(word):
                present.setdefault(path, []).append(word)
        return {path: present[path] for path in sorted(present) if self.covers(rule, path)}

    def _spellings(self, text: str) -> list[str]:
        *scope, last = split_name(text) or [""]
        if "*" not in last:
            return [last]
        if scope and (defined := list(cpp_definitions(self.index, Query(text)))):
            return [split_name(each.name)[-1].lstrip("~") for each in defined]
        if scope and not last.strip("*"):
            # The members of an outside class are not known, so its own name and those of its objects lead to them.
            variables = (
                each for path in self.cpp.catalogue.mentioning(scope[-1]) for each in self.index.cpp(path).variables
            )
            return [scope[-1], *(each.name for each in variables if scope[-1] in each.type)]
        fits, piece = Patterns([last]), max(last.split("*"), key=len)
        words = sorted(word for word in self.index.words if piece in word and fits.matches(word))
        if len(words) > MAX_WORDS:
            raise InputError(f"'{text}' in a rule matches {len(words):,} names", f"narrow it to at most {MAX_WORDS:,}")
        return words

    def is_named(self, patterns: Patterns) -> bool:
        """Whether any file spells one of the names. If none does, a misspelt rule would seem to hold."""
        return any(self.index.mentioning(word) for text in patterns.texts for word in self._spellings(text))

    def _spells(self, holder: Holder, word: str) -> bool:
        return self.cpp.bodies.mentions(holder, word) or (isinstance(holder, Function) and word in holder.parameters)


def _leading_to(function: Function, frame: CppFrame) -> list[ir.Node]:
    """The nodes of a frame that run a function. Where its name is only ever called, nothing else need be resolved."""
    reading, name = frame.reading, function.name
    named = [
        n for n in reading.nodes if (type(n) is ir.Name and n.last == name) or (type(n) is ir.Member and n.name == name)
    ]
    calls = [node for node in reading.nodes if type(node) is ir.Call and node.callee in named]
    if calls and len(calls) == len(named):
        return [
            call
            for call in calls
            if any(c.function is function for c in targets(reading, reading.select(call)).callees)
        ]
    symbol = reading.cpp.symbol(function)
    return list(dict.fromkeys(node for node, hop in frame.expander().sites if hop.target.symbol == symbol))
