"""The hazards and narrowing casts of a whole tree. A file is read again only when something that it needs changes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

import msgspec
from msgspec import Struct, structs

from valhalla_audit.checks.numerics.units import Seen, UnitReader
from valhalla_audit.checks.outcome import Outcome, Site
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.stability import NarrowingCast
from valhalla_audit.model.text import counted
from valhalla_audit.source.cache import Record
from valhalla_audit.templates.flow import Hazard

_CONFIDENCE = ("high", "medium", "low")
_WORTH_REMEMBERING = 200


class Survey(Struct, frozen=True):
    hazards: dict[Hazard, list[Site]]
    casts: list[NarrowingCast]
    functions: int
    gaps: list[Site]

    def outcome(self, hazard: Hazard, sites: list[Site]) -> Outcome:
        """Finding none proves nothing, since arithmetic on types that are not known is not judged."""
        message = f"no {hazard} in the {counted(self.functions, 'function')} read; unknown types are not judged"
        return Outcome(sites, self.gaps + ([] if sites else [Site(path="", line=0, message=message)]))


def survey(linker: Linker) -> Survey:
    seen = _read_all(linker)
    sites: dict[tuple[str, int, Hazard], list[Site]] = defaultdict(list)
    for hazard, site in (each for unit in seen for each in unit.hazards):
        sites[site.path, site.line, hazard].append(site)
    hazards: dict[Hazard, list[Site]] = defaultdict(list)
    for key in sorted(sites):
        hazards[key[2]].append(min(sites[key], key=_rank))
    casts = _merged(cast for unit in seen for cast in unit.casts)
    return Survey(hazards, casts, sum(unit.functions for unit in seen), [gap for unit in seen for gap in unit.gaps])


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


class _LastRun(Struct, array_like=True):
    """The digest of every file, the cache key of each that was worth reading, and the files that others needed."""

    digests: dict[str, str] = {}
    keys: dict[str, str] = {}
    shared: set[str] = set()


def _read_all(linker: Linker) -> list[Seen]:
    if not linker.plan.settings.numerics.type:
        return []
    store, reader = linker.index.store, UnitReader(linker)
    keys = _keys(linker, reader)
    stored = store.get_many(list(keys.values()))
    fresh = {key: msgspec.msgpack.encode(reader.read(path)) for path, key in keys.items() if key not in stored}
    if fresh:
        store.put_many(fresh)
    return [msgspec.msgpack.decode(fresh.get(key) or stored[key], type=Seen) for key in keys.values()]


def _keys(linker: Linker, reader: UnitReader) -> dict[str, str]:
    """For each file worth reading, a digest of all that it needs. Those of the last run serve where they still hold."""
    plan, snapshot = linker.plan, linker.index.snapshot
    settings = plan.settings
    terms = [analysis_digest(), settings.numerics, settings.macro, settings.secondary, plan.defines, plan.undefines]
    common = hashlib.sha256(msgspec.msgpack.encode(terms)).hexdigest()
    record = Record("numerics", f"{common} {snapshot.root}", _LastRun)
    last = record.load() or _LastRun()
    digests = {path: file.digest for path, file in snapshot.files.items()}
    changed = {path for path, digest in digests.items() if last.digests.get(path) != digest}
    # A file that comes or goes may change what an `#include` means.
    is_local = digests.keys() == last.digests.keys() and changed.isdisjoint(last.shared)
    now = _LastRun(digests, {}, last.shared if is_local else set())
    for path in digests:
        if is_local and path not in changed:
            if path in last.keys:
                now.keys[path] = last.keys[path]
        elif reader.is_worth_reading(path) if path in changed else path in last.keys:
            needs = reader.needs(path)
            now.shared |= needs - {path}
            contents = "".join([each + digests[each] for each in sorted(needs)])
            now.keys[path] = "n" + hashlib.sha256(f"{common}{path}{contents}".encode()).hexdigest()
    if (changed or not is_local) and len(digests) >= _WORTH_REMEMBERING:
        record.save(now)
    return now.keys
