"""The blocks of a run, as a table and as one line for each site."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from valhalla_audit.model.lifecycle import Allocation
from valhalla_audit.model.text import counted
from valhalla_audit.pack.tables import Cell, write_table
from valhalla_audit.replay.blocks import BLOCKS_A_SITE, MemoryBlock
from valhalla_audit.replay.evidence import ReplayedEvidence
from valhalla_audit.replay.libraries import places_of
from valhalla_audit.replay.sites import AllocationSites

_COLUMNS = (
    *("path", "line", "function", "api", "verdict", "pointer", "size", "alignment"),
    *("fate", "release_api", "release_function", "release_path", "release_line"),
)


def report_blocks(blocks: Sequence[MemoryBlock], evidence: ReplayedEvidence) -> tuple[list[str], bytes]:
    """The summary lines and the CSV table of the blocks that can be tied to one row of `lifecycle.csv`."""
    sites = AllocationSites(evidence.allocations)
    places = places_of(spot for block in blocks for spot in (block.caller, block.released_by) if spot)
    by_site = defaultdict(list)
    rows = []
    for block in blocks:
        site = next(filter(None, map(sites.at, places[block.caller])), None)
        if site is None or site.api != block.api:
            continue
        by_site[site].append(block)
        release: tuple[Cell, ...] = ("", "", 0)
        if block.released_by:
            frames = places[block.released_by]
            frame = next((frame for frame in frames if evidence.source_path(frame.path)), frames[0])
            release = (frame.name, evidence.source_path(frame.path) or frame.path, frame.line)
        seen = (hex(block.pointer), block.size, block.alignment, block.fate)
        rows.append((site.path, site.line, site.function, site.api, site.verdict, *seen, block.release_api, *release))
    return list(_lines(by_site)), write_table(_COLUMNS, rows)


def _lines(by_site: dict[Allocation, list[MemoryBlock]]) -> Iterator[str]:
    if not by_site:
        return
    yield "Allocations"
    for site, blocks in by_site.items():
        amount = f"{'the first ' if len(blocks) >= BLOCKS_A_SITE else ''}{counted(len(blocks), 'block')}"
        if size := sum(block.size or 0 for block in blocks):
            amount += f", {counted(size, 'byte')}"
        fates = ", ".join(f"{count} {fate}" for fate, count in sorted(Counter(b.fate for b in blocks).items()))
        alignment = min(block.alignment for block in blocks)
        yield f"  {site.api} in {site.function}  {site.path}:{site.line}  ({site.verdict} in lifecycle.csv)"
        yield f"    {amount}, aligned to {alignment}: {fates}"
    yield ""
