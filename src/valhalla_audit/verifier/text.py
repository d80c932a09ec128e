"""A verification as lines for people."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from valhalla_audit.model.text import counted, shortened
from valhalla_audit.pack.levels import level_line
from valhalla_audit.verifier.outcome import Drift, Problem, Verification

_SHOWN = 10  # files of each level, problems of each file, and anchors of each kind of drift


def describe(verification: Verification) -> Iterator[str]:
    failed = {level.name for level in verification.levels if level.status == "failed"}
    for level in verification.levels:
        yield level_line(level.name, level.status, level.summary)
        if level.name == "rerun" and failed >= {"anchors", "rerun"}:
            yield "  the pack and the source already disagree on the anchors above; --format json lists these too"
            continue
        # Tables first: they say in one row what the pages drawn from them repeat.
        problems = sorted(level.problems, key=lambda problem: (not problem.file.endswith(".csv"), problem.file))
        files = [list(map(_problem, in_file)) for _, in_file in groupby(problems, key=lambda problem: problem.file)]
        for lines in files[:_SHOWN]:
            yield from _some(lines)
        if len(files) > _SHOWN:
            yield f"  and problems in {counted(len(files) - _SHOWN, 'more file')}; --format json lists them all"
    yield from (f"note: {note}" for note in verification.notes)
    if verification.drift:
        yield from _drift(verification.drift)


def _problem(problem: Problem) -> str:
    unit = {"csv": "row", "json": "item"}.get(problem.file.rpartition(".")[2], "line")
    return f"{problem.file}{f' {unit} {problem.row}' if problem.row else ''}: {problem.message}"


def _some(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_SHOWN])
    if len(lines) > _SHOWN:
        yield f"  and {len(lines) - _SHOWN:,} more; --format json lists them all"


def _drift(drift: Drift) -> Iterator[str]:
    tally = Counter(shift.status for shift in drift.anchors)
    yield "drift: " + ", ".join(f"{tally[status]:,} {status}" for status in ("unchanged", "moved", "changed", "gone"))
    yield from _some(
        [f"gone     {s.path}:{s.line}  {shortened(s.excerpt, 80)}" for s in drift.anchors if s.status == "gone"]
    )
    for status in ("changed", "moved"):
        shifts = [shift for shift in drift.anchors if shift.status == status]
        yield from _some(
            [
                f"{status:<8} {s.path}:{s.line} -> {s.new_path}:{s.new_line}  {shortened(s.new_excerpt, 80)}"
                for s in shifts
            ]
        )
    yield f"{counted(len(drift.broken_chains), 'chain')} broke"
    for chain in drift.broken_chains:
        more = f" (and {len(chain.reasons) - 1:,} more)" if len(chain.reasons) > 1 else ""
        yield f"  {chain.entry}: {chain.reasons[0]}{more}"
