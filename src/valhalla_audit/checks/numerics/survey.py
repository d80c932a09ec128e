"""The hazards and narrowing casts of a whole tree, kept file by file."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, structs

from valhalla_audit.checks.numerics.units import Seen, UnitReader
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.stability import NarrowingCast
from valhalla_audit.model.text import counted
from valhalla_audit.templates.flow import Hazard

_CONFIDENCE = ("high", "medium", "low")


class NumericsSurvey(Struct, frozen=True):
    """The sites of each hazard, the narrowing casts, and how many `functions` were read to find them."""

    hazards: dict[Hazard, list[Site]]
    casts: list[NarrowingCast]
    functions: int
    gaps: list[Site]

    def outcome(self, hazard: Hazard, sites: list[Site]) -> Outcome:
        """A hazard rule's outcome. With no site it is unknown, since arithmetic on unknown types is not judged."""
        message = f"no {hazard} in the {counted(self.functions, 'function')} read; unknown types are not judged"
        return Outcome(sites, self.gaps + ([] if sites else [Site(path="", line=0, message=message)]))


def survey(linker: Linker) -> NumericsSurvey:
    seen = _read_all(linker)
    sites: dict[tuple[str, int, Hazard], list[Site]] = defaultdict(list)
    for hazard, site in (each for unit in seen for each in unit.hazards):
        sites[site.path, site.line, hazard].append(site)
    hazards: dict[Hazard, list[Site]] = defaultdict(list)
    for key in sorted(sites):
        hazards[key[2]].append(min(sites[key], key=_rank))
    casts = _merged(cast for unit in seen for cast in unit.casts)
    return NumericsSurvey(
        hazards, casts, sum(unit.functions for unit in seen), [gap for unit in seen for gap in unit.gaps]
    )


def _rank(site: Site) -> tuple[int, bool, int]:
    """Of one line's instances, the surest stands for all; then one in float16, then the one with the fewest steps."""
    return _CONFIDENCE.index(site.confidence), "bfloat16" in site.message, len(site.steps)


def _merged(casts: Iterable[NarrowingCast]) -> list[NarrowingCast]:
    grouped = defaultdict(list)
    for cast in casts:
        grouped[structs.replace(cast, roots=())].append(cast)
    known = {(cast.path, cast.line, cast.target) for cast in grouped if cast.source}
    return [
        structs.replace(cast, roots=tuple(sorted({root for each in grouped[cast] for root in each.roots})))
        for cast in sorted(grouped)
        if cast.source or (cast.path, cast.line, cast.target) not in known
    ]


def _read_all(linker: Linker) -> list[Seen]:
    if not linker.plan.settings.numerics.type:
        return []
    reader = UnitReader(linker)
    # A unit's name has the files that list its types, so that it is another unit when one comes or goes.
    units = {"\n".join([path, *reader.type_lists(path)]): path for path in reader.worth_reading()}
    return list(
        linker.index.derived.each("numerics", Seen, list(units), lambda unit: reader.read(units[unit])).values()
    )
