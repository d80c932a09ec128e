"""What rules search the code through: the calls of a name, their guards, their order and their callers."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Protocol

from msgspec import Struct

from valhalla_audit.checks.guards import Guards
from valhalla_audit.checks.numerics.survey import NumericsSurvey, survey
from valhalla_audit.checks.outcome import Site
from valhalla_audit.checks.path_class import Classifier
from valhalla_audit.checks.python_literals import without_comments
from valhalla_audit.checks.timeline import Moment, Timeline
from valhalla_audit.checks.uses import Use, uses_in
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.call_sites import call_sites
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.words import (
    Holder,
    any_of,
    file_spells,
    holders_in,
    line_spells,
    unread_lines,
    with_macros,
)
from valhalla_audit.link.linker import Linker
from valhalla_audit.locate.grep import Query, cpp_definitions
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.findings import Certainty
from valhalla_audit.model.patterns import Patterns, split_name
from valhalla_audit.source.selection import path_matcher

MAX_CALLERS = 200
MAX_WORDS = 2_000


class Scoped(Protocol):
    """A rule or a table that applies only to some paths."""

    @property
    def paths(self) -> tuple[str, ...]: ...


class _Everywhere(Struct, frozen=True):
    paths: tuple[str, ...] = ()


EVERYWHERE: Scoped = _Everywhere()


class CallSite(Struct, frozen=True):
    """A use, with the function or the initialised variable that it stands in."""

    holder: Holder
    use: Use


class Inspection:
    """One project's linker, with what several rules would each work out."""

    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.index = linker.index
        self.cpp = linker.cpp
        self.memo = linker.cpp.memo
        self.classifier = Classifier(self.memo, linker.plan.settings.guards)
        self._matcher = cache(path_matcher)

    @memoised("fact", None)
    def guards(self, reading: Reading) -> Guards:
        return Guards(reading)

    @memoised("fact", [])
    def uses(self, reading: Reading) -> list[Use]:
        return uses_in(reading)

    @memoised("fact", None)
    def timeline(self, reading: Reading, block: ir.Block) -> Timeline:
        return Timeline(reading, block, self.uses(reading))

    @cached_property
    def paths(self) -> Analysis:
        return Analysis(self.cpp, self.linker.plan.settings)

    @cached_property
    def numerics(self) -> NumericsSurvey:
        """The tree's numerical hazards. No cached answer may use this: it is itself cached file by file."""
        return survey(self.linker)

    def covers(self, rule: Scoped, path: str) -> bool:
        """Whether a rule applies to a file."""
        matches = self._matcher(rule.paths)
        return matches is None or matches(path)

    def mentioning(self, rule: Scoped, words: Iterable[str]) -> list[Function]:
        """The C++ functions in the rule's paths whose code has one of the words, in source order."""
        return [holder for holder in self.holders(rule, words) if isinstance(holder, Function)]

    def holders(self, rule: Scoped, words: Iterable[str]) -> list[Holder]:
        """As `mentioning`, with the variables whose initialisers have one of the words."""
        found: list[Holder] = []
        for path, present in self._files(rule, words).items():
            pattern = any_of(*present)
            taking = (each for each in self.cpp.catalogue.definitions(path) if pattern.search(each.parameters.encode()))
            found += sorted(dict.fromkeys([*holders_in(self.cpp, path, pattern), *taking]), key=lambda each: each.line)
        return found

    @memoised("fact", [])
    def words(self, patterns: Patterns) -> list[str]:
        """The identifiers of which a use of the patterns must spell one, be it through the tree's own macros."""
        return with_macros(self.cpp, (word for text in patterns.texts for word in self._spellings(text)))

    def calls(self, rule: Scoped, patterns: Patterns) -> tuple[list[CallSite], list[Site]]:
        """Every use of the patterns in the rule's paths, and the places where there may be another."""
        words = self.words(patterns)
        calls, doubts = [], list(self.unread(rule, words))
        for holder in self.holders(rule, words):
            for use in self.uses(self.cpp.reading(holder)):
                if use.is_one_of(patterns):
                    calls.append(CallSite(holder, use))
                elif use.vague and use.last in words:
                    doubts.append(self.site(CallSite(holder, use), f"the class of this {use.last} is not known"))
        return calls, doubts

    def unread(self, rule: Scoped, words: Sequence[str]) -> Iterator[Site]:
        """The lines that have one of the words and were not understood."""
        for path, present in self._files(rule, words).items():
            for line, reason in unread_lines(self.cpp, path, any_of(*present)):
                yield Site(path=path, line=line, message=f"this line was not read: {reason}")
        for holder in self.holders(rule, words):
            reading = self.cpp.reading(holder)
            for node in () if reading.body.whole else reading.nodes:
                if isinstance(node, ir.Unparsed) and line_spells(self.cpp, holder.path, node.line, any_of(*words)):
                    yield Site(path=holder.path, line=node.line, message="this line was not understood")

    def site(self, call: CallSite, message: str, steps: Iterable[Step] = (), confidence: Certainty = "high") -> Site:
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
        ancestors = (parent for parent, _ in self.guards(use.reading).ancestors(use.node))
        lambdas = [parent.body for parent in ancestors if isinstance(parent, ir.Lambda)]
        for block in (use.reading.body.block, *reversed(lambdas)):
            timeline = self.timeline(use.reading, block)
            if moments := timeline.moments(use.node):
                break
        return timeline, moments

    def callers(self, function: Function) -> Iterator[CallSite | Step]:
        """The places in the tree that call a function or hand it over. A `Step` is one that may hide more."""
        for site in call_sites(self.cpp, function, MAX_CALLERS):
            if isinstance(site, Step):
                yield site
                continue
            node = site.node
            given = node.arguments if isinstance(node, ir.Call | ir.New | ir.Declare | ir.Initialise) else None
            yield CallSite(site.holder, Use(self.cpp.reading(site.holder), node, self.name(function), given or ()))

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
        words = list(filter(fits.matches, self.index.words_having(piece)))
        words = list(filter(self._is_in_code, words)) if len(words) > MAX_WORDS else words
        if len(words) > MAX_WORDS:
            raise InputError(f"'{text}' in a rule matches {len(words):,} names", f"narrow it to at most {MAX_WORDS:,}")
        return words

    def is_named(self, patterns: Patterns) -> bool:
        """Whether any file spells one of the names. If none does, a misspelt rule would seem to hold."""
        return any(self._is_in_code(word) for text in patterns.texts for word in self._spellings(text))

    def _is_in_code(self, word: str) -> bool:
        return any(self._has_in_code(path, word) for path in self.index.mentioning(word))

    def _has_in_code(self, path: str, word: str) -> bool:
        if self.index.snapshot.files[path].language == "cpp":
            return file_spells(self.cpp, path, any_of(word))
        return bool(any_of(word).search(without_comments(self.index.snapshot.text(path))))
