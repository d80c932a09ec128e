"""Checked citations as lines for people."""

from collections import Counter
from collections.abc import Iterator, Sequence

from valhalla_audit.cite.citations import CheckedCitation
from valhalla_audit.model.text import at, counted


def describe(checked: Sequence[CheckedCitation]) -> Iterator[str]:
    """A line for each citation that does not hold, as `document:line:` for an editor to follow; then the totals."""
    for each in checked:
        if each.verdict == "holds":
            continue
        place = at(each.path, each.line)
        line = f"{each.document}:{each.document_line}: {each.verdict}: {each.text}: {each.reason}"
        if each.suggestion:
            line += f"; {'write' if each.verdict == 'moved' else 'nearest is'} {each.suggestion}"
        yield line + (f" ({place})" if place and place != each.suggestion else "")
    tally = Counter(each.verdict for each in checked)
    counts = (
        f"{tally['holds']:,} hold, {tally['moved']:,} moved, {tally['absent']:,} absent, {tally['unknown']:,} unknown"
    )
    yield f"{counted(len(checked), 'citation')}: {counts}" if checked else "no citation was found"
