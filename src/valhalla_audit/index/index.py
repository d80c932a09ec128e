"""The facts of a snapshot, read from the cache as they are asked for."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain

import msgspec

from valhalla_audit.facts.cpp.schema import CppFacts
from valhalla_audit.facts.python.schema import PythonFacts
from valhalla_audit.index.changes import NO_FACTS, cpp_facts, included_name
from valhalla_audit.index.derived import Derived
from valhalla_audit.index.extraction import Extracted, FileSummary, dialect_of, extract_file, extract_files
from valhalla_audit.index.identity import extractor_digest
from valhalla_audit.index.latest import Latest
from valhalla_audit.index.memo import Effort, Memo
from valhalla_audit.index.postings import Postings, is_unread
from valhalla_audit.index.reads import Input, Recorder, bare_name
from valhalla_audit.model.coverage import Coverage, Gap
from valhalla_audit.source.cache import cache_folder
from valhalla_audit.source.selection import Kind, kind_of
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.source.store import Store
from valhalla_audit.source.tree import LINK
from valhalla_audit.syntax.directives import ConditionLayout
from valhalla_audit.templates.plan import Plan

Progress = Callable[[str, int, int], None]  # a stage, and how many of its steps are done, of so many

_GAPS_NAMED = 5
_BATCH = 500
_WORTH_WORKERS = 60  # units of work
_BYTES_WORTH_WORKERS = 2**18  # of source, in however few units
_MAX_KEPT = 150_000  # answers in one memo, between units of work
_SUMMARY = msgspec.msgpack.Decoder(FileSummary)
_INCLUDES = msgspec.msgpack.Decoder(tuple[msgspec.Raw, msgspec.Raw, list[str]])  # of a summary


class Index:
    """Files are extracted when the first question is asked, and `reads` notes each question.

    With `trusting` off, `derived` recalls no earlier run.
    """

    def __init__(self, snapshot: Snapshot, plan: Plan, progress: Progress | None = None, trusting: bool = True) -> None:
        self.snapshot = snapshot
        self.reads = Recorder()
        self.derived = Derived(self, plan, trusting)
        self.remember = self.derived.remember
        self.store = Store(cache_folder())
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self._memos: list[Memo] = []
        self._watched = snapshot.watched()
        snapshot.on_read = self._note_text
        self._masked = tuple(name for macro in plan.settings.macro if macro.means == "mask" for name in macro.names)
        cpp = extractor_digest("cpp") + hashlib.sha256(" ".join(self._masked).encode()).hexdigest()[:8]
        python = extractor_digest("python")
        cython = extractor_digest("cython")
        self._extractors = cpp + python + cython
        self.content_keys = {
            path: (cpp if file.language == "cpp" else cython if file.is_compiled else python)
            + file.digest[:40]
            + dialect_of(path)
            for path, file in snapshot.files.items()
        }
        self._cpp: dict[str, CppFacts] = {}
        self._python: dict[str, PythonFacts] = {}
        self._includes: dict[str, list[str]] = {}
        self._defining: dict[str, list[str]] = {}
        self._mentions: dict[str, list[str]] = {}

    def close(self) -> None:
        self.store.close()

    def memo(self, efforts: Sequence[Effort] = (), **limits: int) -> Memo:
        """One whose memory `make_room` may take back."""
        self._memos.append(Memo(self.reads, efforts=efforts, **limits))
        return self._memos[-1]

    def make_room(self) -> bool:
        """For use between units of work, when no question is open. True when answers were forgotten."""
        full = [memo for memo in self._memos if len(memo.settled) > _MAX_KEPT and not memo.empties_itself]
        for memo in full:
            memo.forget()
        return bool(full)

    def is_worth_workers(self, units: Collection[str]) -> bool:
        """Whether some units of work repay the start of other processes. One that is about a file goes by its path."""
        if len(units) >= _WORTH_WORKERS:
            return True
        paths = [unit for unit in units if unit in self.snapshot.files]
        size = self.reads.apart(lambda: sum(len(self.snapshot.text(path)) for path in paths))[0]
        return len(paths) > 1 and size >= _BYTES_WORTH_WORKERS

    def listed(self, kind: Kind) -> list[str]:
        """The audited files of one kind. Going through `snapshot.files` instead would not be noted as a read."""
        self.reads.note(Input.LISTED, kind)
        return self._listing.get(kind, [])

    def files_named(self, name: str) -> list[str]:
        """A build script counts even where the plan excludes it, since it still says how the rest is built."""
        self.reads.note(Input.NAMED, bare_name(name))
        return self.snapshot.own_files(name)

    def folder_link(self, path: str) -> str | None:
        """Where a symbolic link at a path leads, if there is one."""
        self.reads.note(Input.NAMED, bare_name(path))
        if self.snapshot.tree.gaps.get(path) != LINK:
            return None
        self.reads.note(Input.TEXT, path)
        return self.snapshot.tree.linked(path)

    def has_file(self, path: str) -> bool:
        """Whether the tree lists a path, audited or not."""
        self.reads.note(Input.NAMED, bare_name(path))
        return path in self.snapshot.tree

    def cpp(self, path: str) -> CppFacts:
        self.reads.note(Input.DECLARATIONS, path)
        return self.cpp_unnoted(path)

    def cpp_unnoted(self, path: str) -> CppFacts:
        """For a caller that notes a narrower input itself, and looks at no more."""
        facts = self._cpp.get(path)
        if facts is None:
            facts = self._cpp[path] = self._decode(path)
        return facts

    def cpp_once(self, path: str) -> CppFacts:
        """A copy that is not kept, for those who go through a whole tree."""
        self.reads.note(Input.DECLARATIONS, path)
        return self._decode(path)

    def _decode(self, path: str) -> CppFacts:
        data = self._stored("f", path) or self._again(path).facts
        facts = cpp_facts(path, data) if data else CppFacts(ConditionLayout(), [], [])
        for fact in (*facts.declared(), *facts.uses, *facts.directives):
            fact.path = path
        for define in facts.defines:
            define.path = path
        return facts

    def python(self, path: str) -> PythonFacts:
        self.reads.note(Input.TEXT, path)
        if path not in self._python:
            data = self._stored("f", path) or self._again(path).facts
            self._python[path] = msgspec.msgpack.decode(data, type=PythonFacts) if data else PythonFacts([], 1)
        return self._python[path]

    def gaps(self, path: str) -> list[Gap]:
        self.reads.note(Input.TEXT, path)
        return self._postings.gaps.get(path, [])

    def all_gaps(self) -> dict[str, list[Gap]]:
        self.reads.note(Input.EVERYTHING)
        return self._postings.gaps

    def includes(self, path: str) -> list[str]:
        """The names that a file includes, each after the `<` or `"` that opens it."""
        self.reads.note(Input.INCLUDES, path)
        if path not in self._includes:
            data = self._stored("s", path) or self._again(path).summary
            self._includes[path] = _INCLUDES.decode(data)[2] if data else []
        return self._includes[path]

    def includers(self, path: str) -> list[str]:
        """The files with an `#include` that may mean a path, whether or not that is there."""
        ending = f"/{path}".lower()
        self.reads.note(Input.INCLUDERS, own_name := ending.rpartition("/")[2])
        named = self._postings.having("includes", own_name)
        names = self.reads.apart(lambda: list(map(self.includes, named)))[0]
        pairs = zip(named, names, strict=True)
        return [each for each, own in pairs if any(ending.endswith("/" + included_name(name[1:])) for name in own)]

    def defining(self, key: str) -> list[str]:
        """The files, of any language, whose extractor offers this key. In path order."""
        self.reads.note(Input.OFFERED, key)
        return self.defining_unnoted(key)

    def defining_unnoted(self, key: str) -> list[str]:
        paths = self._defining.get(key)
        if paths is None:
            paths = self._defining[key] = self._postings.having("keys", key)
        return paths

    def all_keys(self, prefix: str = "") -> list[str]:
        """Those that start with `prefix`, in order."""
        self.reads.note(Input.KEYS, prefix)
        return sorted(self._postings.terms("keys", prefix))

    def mentioning(self, word: str) -> list[str]:
        """The files that have this identifier anywhere in their text, comments included. In path order."""
        self.reads.note(Input.MENTIONED, word)
        if word not in self._mentions:
            self._mentions[word] = self._postings.having("words", word)
        return self._mentions[word]

    @property
    def words(self) -> set[str]:
        """Every identifier in the code, comments included."""
        self.reads.note(Input.MENTIONED)
        return self._words

    def words_having(self, piece: str) -> list[str]:
        """The `words` that have this text in them, in order. It is many times quicker than going through them all."""
        self.reads.note(Input.MENTIONED)
        return sorted(self._postings.terms("words", piece=piece))

    def coverage(self, further: Sequence[tuple[str, Gap]] = ()) -> list[Coverage]:
        """`further` are the gaps that later stages met, by path. They are named first."""
        gaps = dict(self._postings.gaps)
        for path, gap in reversed(further):
            gaps[path] = [gap, *gaps.get(path, ())]
        rows = (_coverage(path, gaps.get(path, [])) for path in self.content_keys)
        read = [_as_followed(row) if row.path in self.snapshot.followed else row for row in rows]
        return sorted(read + self.snapshot.skipped)

    def extract(self) -> None:
        """Extract now, on all cores, whatever the cache lacks."""
        _ = self._postings

    def is_whole(self) -> bool:
        """Whether every file could be extracted."""
        return not self._unread

    @cached_property
    def state(self) -> dict[str, str]:
        """See `changes.State`. A file that could not be extracted has no facts, since the next run may manage it."""
        audited = {*self.snapshot.others, *self._unread}
        found = {
            path: f"{NO_FACTS}{int(path in audited)}{self._watched.get(path, '')[:32]}"
            for path in self.snapshot.tree.paths
        }
        tree = self.snapshot.tree
        found |= {path: f"{NO_FACTS}0{tree.linked(path)}" for path, reason in tree.gaps.items() if reason == LINK}
        return found | {path: key for path, key in self.content_keys.items() if path not in audited}

    def _note_text(self, path: str) -> None:
        self.reads.note(*((Input.TEXT, path) if path in self._watched else (Input.UNWATCHED, "")))

    @cached_property
    def _listing(self) -> dict[Kind, list[str]]:
        found: dict[Kind, list[str]] = {}
        for path in (*self.snapshot.files, *self.snapshot.others):
            found.setdefault(kind_of(path), []).append(path)
        return found

    @cached_property
    def _words(self) -> set[str]:
        return self._postings.terms("words")

    @cached_property
    def _unread(self) -> set[str]:
        return {path for path, gaps in self._postings.gaps.items() if is_unread(gaps)}

    @cached_property
    def _postings(self) -> Postings:
        latest = Latest(self.store, self.snapshot, f"words, keys and includes {self._extractors}".encode())
        # No answer rests on a file for its having been extracted.
        return self.reads.apart(lambda: Postings(self.store, latest, self.content_keys, self._outlines))[0]

    def _outlines(self, paths: Sequence[str]) -> Iterator[tuple[str, FileSummary, bytes]]:
        missing = []
        for start in range(0, len(paths), _BATCH):
            keys = {path: self.content_keys[path] for path in paths[start : start + _BATCH]}
            stored = self.store.get_many([part + key for key in keys.values() for part in "sw"])
            for path, key in keys.items():
                if f"s{key}" in stored and f"w{key}" in stored:
                    yield path, _SUMMARY.decode(stored[f"s{key}"]), stored[f"w{key}"]
                else:
                    missing.append(path)
        for each in chain.from_iterable(self._extracted(missing) if missing else ()):
            yield each.path, _SUMMARY.decode(each.summary), each.words

    def _extracted(self, paths: Sequence[str]) -> Iterator[list[Extracted]]:
        done = 0
        for batch in extract_files(self.snapshot, paths, self._masked):
            self._keep(batch)
            done += len(batch)
            self.progress("files", done, len(paths))
            yield batch

    def _keep(self, batch: Sequence[Extracted]) -> None:
        entries: dict[str, bytes] = {}
        for each in batch:
            if each.facts:
                key = self.content_keys[each.path]
                entries |= {f"s{key}": each.summary, f"w{key}": each.words, f"f{key}": each.facts}
        if entries:
            self.store.put_many(entries)

    def _stored(self, part: str, path: str) -> bytes | None:
        self.extract()
        return self.store.get(part + self.content_keys[path])

    def _again(self, path: str) -> Extracted:
        """Extract a file whose entry has been dropped or damaged."""
        if path in self._unread:
            return Extracted(path, b"")
        extracted = extract_file(self.snapshot, path, self._masked)
        self._keep([extracted])
        return extracted


def _coverage(path: str, gaps: list[Gap]) -> Coverage:
    if not gaps:
        return Coverage(path, "parsed")
    if is_unread(gaps):
        return Coverage(path, "skipped", gaps[0].reason)
    places = [
        f"line {gap.line}: {gap.reason}"
        if gap.line == gap.end_line
        else f"lines {gap.line}-{gap.end_line}: {gap.reason}"
        for gap in gaps
    ]
    more = f"; and {len(gaps) - _GAPS_NAMED} more" * (len(gaps) > _GAPS_NAMED)
    return Coverage(path, "partial", "; ".join(places[:_GAPS_NAMED]) + more)


def _as_followed(row: Coverage) -> Coverage:
    note = "vendored code that an extension compiles: followed by chains, and not checked"
    return Coverage(row.path, row.status, f"{note}; {row.reason}" if row.reason else note)
