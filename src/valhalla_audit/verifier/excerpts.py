"""The third level: each excerpt stands at its line, in a file with the digest that the pack gives."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.model.encoding import digest_of, to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.text import shortened
from valhalla_audit.pack.anchors import excerpt_of
from valhalla_audit.pack.layout import ANCHORS
from valhalla_audit.verifier.outcome import Problem
from valhalla_audit.verifier.received import FIRST_ROW

_QUOTED = 80


def misquoted(anchors: list[Anchor], read: Callable[[str], bytes], skipped: tuple[str, ...] = ()) -> Iterator[Problem]:
    """A problem for each anchor that its file does not bear out.

    `read` gives a file's bytes, or raises InputError. Paths with a prefix that is `skipped` are not checked.
    """
    by_path = defaultdict(list)
    for row, anchor in enumerate(anchors, start=FIRST_ROW):
        if not anchor.path.startswith(skipped):
            by_path[anchor.path].append((row, anchor))
    for path, rows in by_path.items():
        try:
            raw = read(path)
        except InputError as error:
            yield Problem(ANCHORS, str(error), rows[0][0])
            continue
        lines, digest = to_text(raw).split(b"\n"), digest_of(raw)
        if stale := [row for row, anchor in rows if anchor.digest != digest]:
            yield Problem(ANCHORS, f"{path} is not the file that was audited: its digest differs", stale[0])
        for row, anchor in rows:
            if anchor.line > len(lines):
                yield Problem(ANCHORS, f"{path} has no line {anchor.line}", row)
            elif (found := excerpt_of(lines[anchor.line - 1])) != anchor.excerpt:
                quotes = f"`{shortened(found, _QUOTED)}`, not `{shortened(anchor.excerpt, _QUOTED)}`"
                yield Problem(ANCHORS, f"{path}:{anchor.line} reads {quotes}", row)
