"""Compare two packs, part by part."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from valhalla_audit.diff.facts import ComparableEvidence, Facts
from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.manifest import Terms
from valhalla_audit.verifier.integrity import check_integrity
from valhalla_audit.verifier.received import MalformedError, Received
from valhalla_audit.witness.paths import flaws


class PackChange(Struct, frozen=True):
    """`part` is `findings`, `bindings`, `reach`, `apis`, `coverage`, `plan`, `chains` or the name of another table."""

    part: str
    change: Literal["added", "removed", "changed"]
    subject: str
    detail: str = ""


class Side(Struct, frozen=True):
    commit: str
    version: str
    analyser: str
    format: int


class Difference(Struct, frozen=True, kw_only=True):
    """`notes` say what could not be compared, and what besides the source may have caused a change."""

    differs: bool
    old: Side
    new: Side
    notes: list[str]
    changes: list[PackChange]


def compare(old: Path, new: Path) -> Difference:
    packs = Received(old), Received(new)
    before, after = (Side(m.commit, m.version, m.analyser, m.format) for m in (each.manifest for each in packs))
    notes = []
    if before.analyser != after.analyser:
        both = " and ".join(f"{each.version} ({each.analyser[:12]})" for each in (before, after))
        notes.append(f"different analysers made these packs, {both}: a change may be theirs, and not the source's")
    try:
        for pack, path in zip(packs, (old, new), strict=True):
            if pack.paths and (flaw := next(flaws(pack.paths), None)):
                raise InputError(f"the paths of {path} are damaged: {flaw.reason}", "run valhalla verify on it")
            if check_integrity(pack, None, []).status == "failed":
                notes.append(f"{path} does not match its own manifest: run valhalla verify on it")
        changes = list(_changes(ComparableEvidence(packs[0]), ComparableEvidence(packs[1]), notes))
    except MalformedError as error:
        problem = error.problem
        raise InputError(f"a pack's {problem.file} {problem.message}", "run valhalla verify on each") from None
    return Difference(differs=bool(changes), old=before, new=after, notes=notes, changes=changes)


def _changes(old: ComparableEvidence, new: ComparableEvidence, notes: list[str]) -> Iterator[PackChange]:
    (before, old_labels), (after, new_labels) = old.findings(), new.findings()
    yield from _keyed("findings", before, after, old_labels | new_labels)
    yield from _keyed("bindings", old.bindings(), new.bindings())
    if old.kernels is not None and new.kernels is not None:
        yield from _reach(old.kernels, new.kernels)
        yield from _keyed("apis", old.apis() or {}, new.apis() or {})
    elif old.kernels is not None or new.kernels is not None:
        notes.append(f"only the {'new' if old.kernels is None else 'old'} pack says what each API reaches")
    yield from _keyed("coverage", old.coverage(), new.coverage())
    yield from _counted("plan", *(Counter(_plan(each.pack.manifest)) for each in (old, new)))
    yield from _counted("chains", old.chains(), new.chains())
    tables = old.other_tables(), new.other_tables()
    is_alike = old.pack.manifest.analyser == new.pack.manifest.analyser
    for table in sorted(tables[0] | tables[1]):
        part = table.removeprefix("evidence/")
        if table in tables[0] & tables[1]:
            one, other = old.columns(table), new.columns(table)
            columns = [name for name in one if name in other] or one or other
            yield from _counted(part, old.rows(table, columns), new.rows(table, columns))
        elif is_alike:
            yield PackChange(part, "added" if table in tables[1] else "removed", "the whole table")
        else:
            notes.append(f"only the {'new' if table in tables[1] else 'old'} pack has {part}")


def _keyed(part: str, old: Facts, new: Facts, labels: Mapping[str, str] | None = None) -> Iterator[PackChange]:
    for key in (*new, *(each for each in old if each not in new)):
        subject = (labels or {}).get(key, key)
        if key not in old or key not in new:
            yield PackChange(part, "added" if key in new else "removed", subject)
        elif differing := [name for name, value in new[key].items() if old[key].get(name, value) != value]:
            said = (_altered(name, old[key][name], new[key][name]) for name in differing)
            yield PackChange(part, "changed", subject, "; ".join(said))


def _altered(name: str, before: str, after: str) -> str:
    if name not in ("operators", "bindings", "aliases", "backends"):
        return f"{name}: {before or 'none'} -> {after or 'none'}"
    old, new = set(before.split()), set(after.split())
    signed = [*(f"+{each}" for each in sorted(new - old)), *(f"-{each}" for each in sorted(old - new))]
    return f"{name}: {' '.join(signed)}"


def _counted(part: str, old: Counter[str], new: Counter[str]) -> Iterator[PackChange]:
    yield from (PackChange(part, "added", each) for each in sorted(new - old))
    yield from (PackChange(part, "removed", each) for each in sorted(old - new))


def _reach(old: Mapping[str, set[str]], new: Mapping[str, set[str]]) -> Iterator[PackChange]:
    for api in sorted(old.keys() | new.keys()):
        before, after = old.get(api, set()), new.get(api, set())
        yield from (PackChange("reach", "added", f"{api} -> {kernel}") for kernel in sorted(after - before))
        yield from (PackChange("reach", "removed", f"{api} -> {kernel}") for kernel in sorted(before - after))


def _plan(terms: Terms) -> Iterator[str]:
    yield from _settings("", terms.plan)
    for mount in terms.mounts:
        yield f"with {mount.name}"
        yield from _settings(f"@{mount.name}.", mount.plan)


def _settings(prefix: str, table: dict[str, Any]) -> Iterator[str]:
    """A line for each value, and for each item of a list. What is empty or off has none, as an older plan has none."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _settings(prefix if key == "settings" else f"{prefix}{key}.", value)
        elif value and key != "link_base":
            items = value if isinstance(value, list) else [value]
            yield from (f"{prefix}{key}: {json.dumps(each, ensure_ascii=False)}" for each in items)
