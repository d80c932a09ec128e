"""Fact rules: something exists, and has the value, type, size or members that are expected of it."""

from collections.abc import Iterator, Sequence

from valhalla_audit.census.tallies import released, tally_files
from valhalla_audit.checks.arguments import is_among
from valhalla_audit.checks.inspection import Inspection
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.checks.possible_values import PossibleValue
from valhalla_audit.checks.subjects import Candidate, known, symbols
from valhalla_audit.locate.grep import Query, cpp_definitions
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.options import Option
from valhalla_audit.model.patterns import split_name
from valhalla_audit.model.text import counted
from valhalla_audit.source.selection import path_matcher
from valhalla_audit.templates.rules import Expected, FactRule, Range, Scalar

MAX_SHOWN = 20
_NEAR_ENOUGH = 60


def check(rule: FactRule, inspection: Inspection, options: Sequence[Option]) -> Outcome:
    subjects = [each for each in _subjects(rule, inspection, options) if inspection.covers(rule, each.path)]
    if not subjects:
        return _missing(rule, inspection, options)
    outcome, first = Outcome(), subjects[0]
    if rule.expect.count is not None:
        steps = tuple(Step(each.path, each.line, each.name) for each in subjects[:MAX_SHOWN])
        message = f"{_wanted(rule)} has {counted(len(subjects), 'match', 'matches')}"
        _judge(outcome, first, "count", message, PossibleValue(steps[0], (), len(subjects)), rule.expect.count, steps)
    for subject in subjects:
        _compare(outcome, subject, rule.expect)
    if rule.expect.lines is not None:
        lines = _lines_of_code([each.path for each in subjects], inspection)
        message = f"the {counted(len(subjects), 'file')} of {_wanted(rule)} hold {counted(lines, 'line')} of code"
        _judge(outcome, first, "lines", message, known(lines), rule.expect.lines)
    if rule.expect == Expected():
        outcome.kept += (_site(each, "", f"{each.name} exists") for each in subjects)
    return outcome


def _subjects(rule: FactRule, inspection: Inspection, options: Sequence[Option]) -> Iterator[Candidate]:
    if rule.symbol:
        yield from symbols(rule.symbol, rule.parameter, inspection)
    elif matches := path_matcher([rule.files] if rule.files else []):
        yield from (Candidate(name=path, path=path, line=0) for path in _released_paths(inspection) if matches(path))
    for each in options if rule.option else ():
        if Query(rule.option).matches(f"{each.table}.{each.name}"):
            yield Candidate(
                name=f"the option {each.name}",
                path=each.path,
                line=each.line,
                type=known(each.type, each.type),
                default=known(each.default),
                min=known(each.min),
                max=known(each.max),
            )


def _released_paths(inspection: Inspection) -> list[str]:
    """The files that the census counts."""
    snapshot = inspection.index.snapshot
    gone = set(snapshot.revision.differing).difference(snapshot.tree.paths)
    return sorted((set(released(snapshot).paths) - gone).union(snapshot.files))


def _lines_of_code(paths: list[str], inspection: Inspection) -> int:
    tallies = tally_files(inspection.index, inspection.linker.plan.settings, paths)
    return sum(tally.code for tally in tallies.values())


def _compare(outcome: Outcome, subject: Candidate, expected: Expected) -> None:
    for key in ("value", "type", "size", "default", "min", "max"):
        wanted, actual = getattr(expected, key), getattr(subject, key)
        if wanted is not None:
            _judge(outcome, subject, key, f"the {key} of {subject.name} is {_shown(actual)}", actual, wanted)
    if expected.members is not None and subject.members is None:
        outcome.doubts.append(_site(subject, "members", f"{subject.name} is neither a class nor an enumeration"))
    elif expected.members is not None and subject.members is not None:
        lacks = [name for name in expected.members if name not in subject.members]
        extra = [name for name in subject.members if name not in expected.members]
        faults = [f"{words} {', '.join(names)}" for words, names in (("lacks", lacks), ("also has", extra)) if names]
        message = f"{subject.name} {' and '.join(faults) or 'has just the ' + counted(len(subject.members), 'member')}"
        (outcome.violations if faults else outcome.kept).append(
            _site(subject, "members", message + " listed" * (not faults))
        )


def _judge(
    outcome: Outcome,
    subject: Candidate,
    key: str,
    message: str,
    actual: PossibleValue | None,
    wanted: Scalar | Range,
    steps: tuple[Step, ...] = (),
) -> None:
    agrees = _agrees(actual, wanted, key) if actual else None
    if agrees:
        outcome.kept.append(_site(subject, key, message, steps))
    else:
        message += f", {'which cannot be compared with' if agrees is None else 'not'} {_expectation(wanted)}"
        (outcome.doubts if agrees is None else outcome.violations).append(_site(subject, key, message, steps))


def _agrees(actual: PossibleValue, wanted: Scalar | Range, key: str) -> bool | None:
    number = actual.constant
    if isinstance(wanted, Range):
        if not isinstance(number, int | float):
            return None
        return (wanted.min is None or number >= wanted.min) and (wanted.max is None or number <= wanted.max)
    if key == "type" and "".join(str(wanted).split()) == "".join(str(number).split()):
        return True
    return is_among(actual, [wanted])


def _shown(value: PossibleValue | None) -> str:
    if value is None:
        return "not fixed by the source"
    is_renamed = value.names and value.constant not in (None, value.names[0])
    return f"{value.names[0]} ({value.constant!r})" if is_renamed else str(value)


def _expectation(wanted: Scalar | Range) -> str:
    if not isinstance(wanted, Range):
        return repr(wanted)
    ends = (("at least", wanted.min), ("at most", wanted.max))
    return " and ".join(f"{words} {end}" for words, end in ends if end is not None)


def _site(subject: Candidate, key: str, message: str, steps: tuple[Step, ...] = ()) -> Site:
    return Site(path=subject.path, line=subject.line, message=message, subject=f"{subject.name} {key}", steps=steps)


def _wanted(rule: FactRule) -> str:
    if rule.parameter:
        return f"the parameter '{rule.parameter}' of '{rule.symbol}'"
    return f"the option '{rule.option}'" if rule.option else f"'{rule.symbol or rule.files}'"


def _missing(rule: FactRule, inspection: Inspection, options: Sequence[Option]) -> Outcome:
    """What is not there breaks a fact that says only that it is. Any other fact is left unknown."""
    words = split_name(rule.symbol)[-1:]
    doubts = list(inspection.unread(rule, words))
    near = _nearest(rule, inspection, options)
    message = f"{_wanted(rule)} was not found" + (f"; the nearest is {near.note}" if near else "")
    site = Site(path=near.path if near else "", line=near.line if near else 0, message=message)
    is_refuted = rule.expect == Expected() and not doubts and (bool(options) or not rule.option)
    return Outcome(violations=[site]) if is_refuted else Outcome(doubts=[site, *doubts])


def _nearest(rule: FactRule, inspection: Inspection, options: Sequence[Option]) -> Step | None:
    from rapidfuzz import fuzz, process

    *scope, last = split_name(rule.option or rule.symbol) or [""]
    if rule.option:
        choices = [Step(each.path, each.line, each.name) for each in options]
    elif rule.parameter or not last:
        return None
    else:
        words = ["*"] if scope else process.extract(last, sorted(inspection.index.words), scorer=fuzz.ratio, limit=5)
        queries = [Query("::".join((*scope, word[0]))) for word in words]
        choices = [Step(d.path, d.line, d.name) for query in queries for d in cpp_definitions(inspection.index, query)]
    names = [split_name(choice.note)[-1] for choice in choices]
    best = process.extractOne(last, names, scorer=fuzz.ratio, score_cutoff=_NEAR_ENOUGH)
    return choices[best[2]] if best else None
