"""Who last changed a line, from git blame."""

import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from difflib import SequenceMatcher
from typing import Literal

from msgspec import Struct

from valhalla_audit.model.anchors import Place
from valhalla_audit.source.cache import Record
from valhalla_audit.source.committed import Blob, CommitTree
from valhalla_audit.source.git import GitError, OutOfTimeError
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.source.tree import UnreadableError

Status = Literal[
    "committed",
    "uncommitted",
    "shallow",  # the history ends at this commit, so the line may be older
    "unavailable",  # this clone lacks the history
    "out of time",
]


class Blame(Struct, frozen=True):
    """The last change to a line. The date is the author's, in UTC."""

    status: Status
    commit: str = ""
    author: str = ""
    date: str = ""
    summary: str = ""

    def describe(self) -> str:
        if not self.commit:
            return self.status if self.status == "uncommitted" else f"no blame: {self.status}"
        older = " or earlier (shallow history)" if self.status == "shallow" else ""
        return f"{self.commit[:10]} {self.author} {self.date[:10]}{older}"


_Known = dict[str, dict[int, Blame]]  # by path and committed line


def blame(
    snapshot: Snapshot, places: Iterable[Place], seconds: float = 10, *, retry: bool = True
) -> dict[Place, Blame]:
    """The blame of each place, in the order given; nothing for a plain folder.

    Files are taken in that order, on all cores, until `seconds` have passed. Without `retry`, a line that ran out
    of time at this commit before is not tried again.
    """
    committed = snapshot.committed
    if committed is None:
        return {}
    wanted: dict[str, set[int]] = {}
    for place in (places := list(places)):
        wanted.setdefault(place.path, set()).add(place.line)
    origins = {path: _committed_lines(snapshot, committed, path, lines) for path, lines in wanted.items()}
    committed.close()

    record = Record("blame", _history(committed), _Known)
    known = record.load() or {}
    missing = {}
    for path, lines in origins.items():
        settled = {line for line, seen in known.get(path, {}).items() if not retry or seen.status != "out of time"}
        if unknown := set(lines.values()) - settled:
            missing[path] = sorted(unknown)
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        answers = pool.map(lambda path: _ask_git(committed.blobs[path], missing[path], deadline), missing)
        for path, answer in zip(missing, answers, strict=True):
            known.setdefault(path, {}).update(answer)
    if missing:
        record.save(known)

    def of(place: Place) -> Blame:
        line = origins[place.path].get(place.line)
        return known[place.path].get(line, Blame("unavailable")) if line else Blame("uncommitted")

    return {place: of(place) for place in places}


def _history(committed: CommitTree) -> str:
    """The cache key for a commit's blame. A shallow clone can be deepened, so its length counts."""
    shallow = {repository: commit for repository, commit in committed.commits.items() if repository.shallow}
    counts = [repository.run("rev-list", "--count", commit) for repository, commit in shallow.items()]
    return f"{committed.root} {committed.commit} {counts}"


def _committed_lines(snapshot: Snapshot, committed: CommitTree, path: str, lines: set[int]) -> dict[int, int]:
    """Each line's number in the commit, unless it is new. Git is not asked: it would run the checkout's filters."""
    if snapshot.is_committed(path):
        return {line: line for line in lines}
    try:
        before, after = committed.text(path).split(b"\n"), snapshot.text(path).split(b"\n")
    except UnreadableError:
        return {}
    blocks = SequenceMatcher(None, before, after).get_matching_blocks()
    return {line: line - new + old for old, new, size in blocks for line in lines if new < line <= new + size}


def _ask_git(blob: Blob, lines: list[int], deadline: float) -> dict[int, Blame]:
    ranges = [f"-L{line},{line}" for line in lines]
    try:
        listing = blob.repository.run(
            "blame", "--line-porcelain", *ranges, blob.commit, "--", blob.path, seconds=deadline - time.monotonic()
        )
    except OutOfTimeError:
        return dict.fromkeys(lines, Blame("out of time"))
    except GitError:
        return {}
    found = {}
    fields: dict[str, str] = {}
    for row in listing.decode(errors="replace").split("\n")[:-1]:
        key, _, value = row.partition(" ")
        if not fields:
            fields = {"commit": key, "line": value.split(" ")[1]}
        elif not row.startswith("\t"):
            fields[key] = value
        else:
            # A real first commit is a boundary too, so only a shallow clone makes one suspect.
            cut_off = blob.repository.shallow and "boundary" in fields
            date = datetime.fromtimestamp(int(fields["author-time"]), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            status: Status = "shallow" if cut_off else "committed"
            found[int(fields["line"])] = Blame(status, fields["commit"], fields["author"], date, fields["summary"])
            fields = {}
    return found
