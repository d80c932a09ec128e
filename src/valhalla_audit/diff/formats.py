"""A difference as text and as Markdown."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from valhalla_audit.diff.comparing import Difference, PackChange
from valhalla_audit.model.text import counted, shortened
from valhalla_audit.pack.markdown import code

_SHOWN = 20  # of each part
_WIDTH = 300
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


def as_text(difference: Difference) -> Iterator[str]:
    yield from (f"note: {note}" for note in difference.notes)
    for part, changes in _parts(difference):
        yield f"{part}: {_tally(changes)}"
        yield from (f"  {_SIGNS[each.change]} {_said(each)}" for each in changes[:_SHOWN])
        yield from (f"  {line}" for line in _more(changes))
    yield _verdict(difference)


def as_markdown(difference: Difference) -> Iterator[str]:
    yield f"## {_verdict(difference)}"
    if difference.notes:
        yield from ("", *(f"- Note: {code(note)}" for note in difference.notes))
    for part, changes in _parts(difference):
        yield from ("", f"### {code(part)}: {_tally(changes)}", "")
        yield from (f"- {each.change}: {code(_said(each))}" for each in changes[:_SHOWN])
        yield from (f"- {line}" for line in _more(changes))


def _parts(difference: Difference) -> Iterator[tuple[str, list[PackChange]]]:
    return ((part, list(changes)) for part, changes in groupby(difference.changes, lambda each: each.part))


def _tally(changes: list[PackChange]) -> str:
    counts: Counter[str] = Counter(each.change for each in changes)
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in _SIGNS if counts[kind])


def _said(change: PackChange) -> str:
    return shortened(change.subject, _WIDTH) + f"  ({shortened(change.detail, _WIDTH)})" * bool(change.detail)


def _more(changes: list[PackChange]) -> list[str]:
    return [f"and {len(changes) - _SHOWN:,} more; --format json lists them all"] * (len(changes) > _SHOWN)


def _verdict(difference: Difference) -> str:
    old, new = (each.commit[:12] or "no commit" for each in (difference.old, difference.new))
    found = counted(len(difference.changes), "change") if difference.differs else "No change but moved lines"
    return f"{found}, from {old} to {new}"
