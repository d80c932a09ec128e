"""`--drift`: what became of an old pack's anchors and chains in newer source."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace
from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.model.encoding import digest_of, to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.mounts import prefix_of, split_path
from valhalla_audit.pack.anchors import excerpt_of
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.verifier.outcome import BrokenChain, Drift, Shift
from valhalla_audit.verifier.received import Received
from valhalla_audit.witness.faults import Witness

Reader = Callable[[str], bytes]

_NEARBY = 8  # lines, around where an edited line is expected
_ALIKE = 70  # of 100
_DISTINCTIVE = 12  # characters: a shorter line in another file proves nothing


def measure_drift(pack: Received, trees: Mapping[str, tuple[Snapshot, Reader | None]]) -> Drift:
    """Find each of a pack's anchors in newer source, and the chains that no longer hold.

    Each tree has its newer source, and a reader of its files as they were, where a clone or the pack has them.

    Without a reader, only excerpts are compared. The anchors of a tree that is not given are left out.
    """
    names = [each.name for each in pack.manifest.mounts]
    by_path, audited_files = defaultdict(list), defaultdict[str, dict[str, str]](dict)
    for anchor in sorted(pack.anchors):
        name, inner = split_path(anchor.path, names)
        by_path[name, inner].append(replace(anchor, path=inner))
    for path, digest in pack.digests.items():
        name, inner = split_path(path, names)
        audited_files[name][inner] = digest
    searches = {name: _Search(audited_files[name], *tree) for name, tree in trees.items()}
    shifts = [
        replace(shift, path=prefix_of(name) + shift.path, new_path=shift.new_path and prefix_of(name) + shift.new_path)
        for (name, _), anchors in by_path.items()
        if name in searches
        for shift in searches[name].follow(anchors)
    ]
    audited = Witness({(shift.path, shift.line): shift.excerpt for shift in shifts})
    today = Witness({(shift.path, shift.line): shift.new_excerpt for shift in shifts if shift.status != "gone"})
    broken = []
    for chain in pack.chains:
        known = set(audited.faults(chain))
        if new := [fault for fault in today.faults(chain) if fault not in known]:
            broken.append(BrokenChain(chain.entry, [f"{fault.path}:{fault.line}, {fault.reason}" for fault in new]))
    return Drift(shifts, broken)


class _Search:
    def __init__(self, audited: dict[str, str], now: Snapshot, then: Reader | None) -> None:
        self._now = now
        self._then = then
        self._audited = audited
        self._new_files = [path for path in now.files if path not in self._audited]
        self._arrivals: dict[str, list[tuple[str, int]]] | None = None

    def follow(self, anchors: list[Anchor]) -> Iterator[Shift]:
        """The anchors of one file, in order."""
        first = anchors[0]
        path = self._successor(first)
        lines = _lines(self._now.raw(path)) if path else []
        if path and self._now.digest(path) == first.digest:
            kept = {anchor.line: anchor.line for anchor in anchors if lines[anchor.line - 1 :][:1] == [anchor.excerpt]}
        elif old := self._old_lines(first.path, first.digest):
            kept = _aligned(old, lines)
        else:
            kept = _unique(anchors, lines)
        file = _NewFile(lines, kept)
        # Exact matches first, so that an edited line cannot take the place of one that only moved.
        same = {anchor.line: file.same(anchor) for anchor in anchors}
        for anchor in anchors:
            cited = (anchor.path, anchor.line, anchor.excerpt)
            if line := same[anchor.line]:
                stayed = (path, line) == (anchor.path, anchor.line)
                yield Shift(*cited, "unchanged" if stayed else "moved", path, line, anchor.excerpt)
            elif place := self._elsewhere(anchor):
                yield Shift(*cited, "moved", *place, anchor.excerpt)
            elif line := file.similar(anchor):
                yield Shift(*cited, "changed", path, line, lines[line - 1])
            else:
                yield Shift(*cited, "gone")

    def _successor(self, anchor: Anchor) -> str:
        """The file's path today: its own, or that of the one new file with its content or its name."""
        if anchor.path in self._now.tree and anchor.path not in self._now.tree.gaps:
            return anchor.path
        name = anchor.path.rpartition("/")[2]
        copies = [path for path in self._new_files if self._now.digest(path) == anchor.digest]
        successors = copies or [path for path in self._new_files if path.rpartition("/")[2] == name]
        return successors[0] if len(successors) == 1 else ""

    def _old_lines(self, path: str, digest: str) -> list[str] | None:
        with suppress(InputError):
            if self._then and digest_of(raw := self._then(path)) == digest:
                return _lines(raw)
        return None

    def _elsewhere(self, anchor: Anchor) -> tuple[str, int] | None:
        """The one place in another file where this line has newly appeared."""
        if self._arrivals is None:
            self._arrivals = defaultdict(list)
            for path, file in self._now.files.items():
                if self._audited.get(path) in (file.digest, ""):
                    continue
                old = self._old_lines(path, self._audited[path]) if path in self._audited else []
                if old is not None:
                    before = set(old)
                    for number, line in enumerate(_lines(self._now.raw(path)), start=1):
                        if len(line) >= _DISTINCTIVE and line not in before:
                            self._arrivals[line].append((path, number))
        places = self._arrivals.get(anchor.excerpt, [])
        return places[0] if len(places) == 1 else None


class _NewFile:
    """Hands out the lines of a newer file, each to one anchor. `kept` maps the old lines that are known to stand."""

    def __init__(self, lines: list[str], kept: dict[int, int]) -> None:
        self._lines = lines
        self._kept = kept
        self._landmarks = sorted(kept)
        self._taken = set(kept.values())
        self._places = _places(lines)

    def same(self, anchor: Anchor) -> int:
        if anchor.line in self._kept:
            return self._kept[anchor.line]
        expected = self._expected(anchor.line)
        free = [line for line in self._places.get(anchor.excerpt, []) if line not in self._taken]
        return self._take(min(free, key=lambda line: abs(line - expected), default=0))

    def similar(self, anchor: Anchor) -> int:
        expected = self._expected(anchor.line)
        near = range(max(1, expected - _NEARBY), min(len(self._lines), expected + _NEARBY) + 1)
        scores = [(fuzz.ratio(anchor.excerpt, self._lines[n - 1]), -abs(n - expected), n) for n in near]
        return self._take(max((s for s in scores if s[0] >= _ALIKE and s[2] not in self._taken), default=(0, 0, 0))[2])

    def _expected(self, line: int) -> int:
        at = bisect_left(self._landmarks, line)
        nearest = min(self._landmarks[max(0, at - 1) : at + 1], key=lambda other: abs(other - line), default=0)
        return line + self._kept.get(nearest, 0) - nearest

    def _take(self, line: int) -> int:
        self._taken.add(line)
        return line


def _lines(raw: bytes) -> list[str]:
    return [excerpt_of(line) for line in to_text(raw).split(b"\n")]


def _places(lines: list[str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for number, line in enumerate(lines, start=1):
        places[line].append(number)
    return places


def _aligned(old: list[str], new: list[str]) -> dict[int, int]:
    codes = {line: code for code, line in enumerate({*old, *new})}
    blocks = Indel.opcodes([codes[line] for line in old], [codes[line] for line in new]).as_matching_blocks()
    return {block.a + step: block.b + step for block in blocks for step in range(1, block.size + 1)}


def _unique(anchors: list[Anchor], new: list[str]) -> dict[int, int]:
    cited, places = _places([anchor.excerpt for anchor in anchors]), _places(new)
    return {a.line: places[a.excerpt][0] for a in anchors if len(cited[a.excerpt]) == len(places[a.excerpt]) == 1}
