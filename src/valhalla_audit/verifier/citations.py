"""No claim without an anchor: every place that the pack's tables and documents cite is in `anchors.csv`."""

from collections.abc import Iterator

from valhalla_audit.pack.anchors import cited_places, place_fields
from valhalla_audit.pack.layout import ANCHORS, CHAINS, COVERAGE, FINDINGS, PATH_EDGES, PATH_NODES
from valhalla_audit.verifier.outcome import Problem
from valhalla_audit.verifier.received import FIRST_ROW, Received, line_number


def unanchored(pack: Received) -> Iterator[Problem]:
    yield from _inconsistent(pack)
    anchored = {(anchor.path, anchor.line) for anchor in pack.anchors}
    for file, row, places in _citations(pack):
        for path, line in sorted(places - anchored):
            yield Problem(file, f"cites {path}:{line}, which has no anchor", row)


def _inconsistent(pack: Received) -> Iterator[Problem]:
    digests = {path: digest for path, digest in pack.digests.items() if digest}
    seen = set()
    for row, anchor in enumerate(pack.anchors, start=FIRST_ROW):
        if (anchor.path, anchor.line) in seen:
            yield Problem(ANCHORS, f"{anchor.path}:{anchor.line} is listed twice", row)
        elif digests.setdefault(anchor.path, anchor.digest) != anchor.digest:
            yield Problem(ANCHORS, f"the pack gives {anchor.path} two different digests", row)
        seen.add((anchor.path, anchor.line))


def _citations(pack: Received) -> Iterator[tuple[str, int, set[tuple[str, int]]]]:
    yield CHAINS, 0, cited_places(pack.chains)
    if pack.paths:
        yield PATH_NODES, 0, cited_places(pack.paths.nodes)
        yield PATH_EDGES, 0, cited_places(pack.paths.edges)
    for number, finding in enumerate(pack.findings, start=1):
        yield FINDINGS, number, cited_places(finding)
    for file in pack.files:
        if file.startswith("evidence/") and file.endswith(".csv") and file not in (ANCHORS, COVERAGE):
            for number, row in enumerate(pack.table(file), start=FIRST_ROW):
                cells = ((row[path], row[line]) for path, line in place_fields(tuple(row)))
                yield file, number, {(path, line_number(line)) for path, line in cells if path and line}
