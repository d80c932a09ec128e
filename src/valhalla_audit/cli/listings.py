"""An impact and a located name, as lines for people and for agents."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from valhalla_audit.model.text import at, counted

if TYPE_CHECKING:
    from valhalla_audit.model.impact import Impact
    from valhalla_audit.pipeline.locating import Hit


def impact_lines(found: Impact, shown: int, is_paged: bool = False) -> Iterator[str]:
    """A list that `is_paged` has its gaps first, and each API's place."""
    if not found.changed and found.complete:
        yield "No code is touched, so no API is affected."
        return
    subject = found.changed[0] if len(found.changed) == 1 else counted(len(found.changed), "definition")
    reached = f"{counted(len(found.apis), 'public API')} and {counted(len(found.bindings), 'binding')}"
    yield f"{reached if found.complete else f'At least {reached}'} can reach {subject}"
    gaps = ["Complete: no gap could hide another." if found.complete else "More could be hidden here:"]
    gaps += (f"  {at(gap.path, gap.line)}: {gap.note}" for gap in found.gaps)
    yield from [*gaps, "APIs, the nearest first:"] if is_paged else ()
    width = 0 if is_paged else max((len(api.name) for api in found.apis[:shown]), default=0)
    for api in found.apis[:shown]:
        how = f"{counted(api.distance, 'call')} away, {api.confidence}" + ", by its gradient" * api.backward
        yield f"  {api.name:<{width}}  {how}" + f"  {at(api.path, api.line)}" * is_paged
    if len(found.apis) > shown:
        yield f"  and {len(found.apis) - shown:,} more (--all)"
    yield from () if is_paged else gaps


def hit_lines(hit: Hit) -> Iterator[str]:
    target, condition = f" -> {hit.target}" * bool(hit.target), f"  #if {hit.condition}" * bool(hit.condition)
    yield f"{hit.path}:{hit.line}: " * bool(hit.path) + f"{hit.kind} {hit.name}{target}{condition}"
    details = [hit.excerpt, hit.blame.describe() if hit.blame else "", *(each.describe() for each in hit.symbols)]
    yield from (f"    {line}" for line in details if line)
