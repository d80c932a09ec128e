"""The facts of a snapshot, read from the cache as they are asked for."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from valhalla_audit.facts.cpp.schema import CppFacts
from valhalla_audit.facts.python.schema import PythonFacts
from valhalla_audit.index.derived import Derived, Reads
from valhalla_audit.index.extraction import Extracted, Summary, extract_file, extract_files
from valhalla_audit.index.identity import extractor_digest
from valhalla_audit.index.store import Store
from valhalla_audit.model.coverage import Coverage, Gap
from valhalla_audit.source.cache import cache_folder
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.syntax.directives import Layout
from valhalla_audit.templates.plan import Plan

T = TypeVar("T")
Progress = Callable[[int, int], None]  # files done, of so many

_SCANS_BEFORE_INVERTING = 40  # about as many as take the time that inverting does
_GAPS_NAMED = 5
_SUMMARY = msgspec.msgpack.Decoder(Summary)
_CPP = msgspec.msgpack.Decoder(CppFacts)


class Index:
    """Files are extracted when the first question is asked. With `trusting` off, `remember` recalls no earlier run."""

    def __init__(self, snapshot: Snapshot, plan: Plan, progress: Progress | None = None, trusting: bool = True) -> None:
        self.snapshot = snapshot
        self.reads = Reads()
        self.derived = Derived(self, plan, trusting)
        self.store = Store(cache_folder())
        self._progress = progress
        self._masked = tuple(name for macro in plan.settings.macro if macro.means == "mask" for name in macro.names)
        cpp = extractor_digest("cpp") + hashlib.sha256(" ".join(self._masked).encode()).hexdigest()[:8]
        python = extractor_digest("python")
        self.content_keys = {
            path: (cpp if file.language == "cpp" else python) + file.digest[:40]
            for path, file in snapshot.files.items()
        }
        self._cpp: dict[str, CppFacts] = {}
        self._python: dict[str, PythonFacts] = {}
        self._mentions: dict[str, list[str]] = {}

    def close(self) -> None:
        self.store.close()

    def cpp(self, path: str) -> CppFacts:
        facts = self._cpp.get(path)
        if facts is None:
            data = self._facts(path)
            facts = self._cpp[path] = _CPP.decode(data) if data else CppFacts(Layout(), [], [])
            for fact in (*facts.declared(), *facts.uses, *facts.directives):
                fact.path = path
            for define in facts.defines:
                define.path = path
        return facts

    def python(self, path: str) -> PythonFacts:
        if path not in self._python:
            data = self._facts(path)
            self._python[path] = msgspec.msgpack.decode(data, type=PythonFacts) if data else PythonFacts([], 1)
        return self._python[path]

    def gaps(self, path: str) -> list[Gap]:
        self.reads.files.add(path)
        return self._summaries[path].gaps

    def includes(self, path: str) -> list[str]:
        """The names that a file includes, each after the `<` or `"` that opens it."""
        return self._summaries[path].includes

    def defining(self, key: str) -> list[str]:
        """The files, of any language, whose extractor offers this key. In path order."""
        self.reads.keys.add(key)
        return self._defining.get(key, [])

    def all_keys(self, prefix: str = "") -> list[str]:
        """Those that start with `prefix`."""
        self.reads.prefixes.add(prefix)
        return [key for key in self._defining if key.startswith(prefix)]

    def mentioning(self, word: str) -> list[str]:
        """The files that have this identifier anywhere in their text, comments included. In path order."""
        if word not in self._mentions:
            self.reads.words.add(word)
            if len(self._mentions) < _SCANS_BEFORE_INVERTING:
                needle = b" %s " % word.encode()
                self._mentions[word] = [path for path, words in self._words.items() if needle in words]
            else:
                self._mentions[word] = self._inverted.get(word.encode(), [])
        return self._mentions[word]

    def words_of(self, path: str) -> list[bytes]:
        """The identifiers in one file, comments included."""
        self.reads.files.add(path)
        return self._words[path].split()

    @cached_property
    def words(self) -> set[str]:
        """Every identifier in the code, comments included."""
        self.reads.everything = True
        found: set[bytes] = set()
        for words in self._words.values():
            found.update(words.split())
        return {word.decode(errors="replace") for word in found}

    def coverage(self) -> list[Coverage]:
        rows = [_coverage(path, summary.gaps) for path, summary in self._summaries.items()]
        return sorted(rows + self.snapshot.skipped)

    def remember(self, name: str, kind: Any, compute: Callable[[], T], whole: bool = False) -> T:
        """A value of type `kind`, computed again only when the plan, or something that it read, has changed.

        Say `whole` when it also draws on anything but this index's answers and the snapshot's text, such as a cache
        of its own. It is then computed again after any change.
        """
        return self.derived.remember(name, kind, compute, whole)

    def extract(self) -> None:
        """Extract now, on all cores, whatever the cache lacks."""
        _ = self._summaries

    def is_whole(self) -> bool:
        """Whether every file could be extracted."""
        return not self._unread

    def outline(self, content_key: str) -> tuple[Summary, bytes] | None:
        """The summary and the words of some version of a file, if the cache has them."""
        summary, words = (self.store.get(part + content_key) for part in "sw") if self.is_whole() else (None, None)
        return (_SUMMARY.decode(summary), words) if summary and words else None

    @cached_property
    def _unread(self) -> list[str]:
        return [path for path, summary in self._summaries.items() if _is_unread(summary.gaps)]

    @cached_property
    def _defining(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path, summary in self._summaries.items():
            for key in summary.keys:
                paths[key].append(path)
        return paths

    @cached_property
    def _words(self) -> dict[str, bytes]:
        self.extract()
        stored = self.store.get_many([f"w{key}" for key in self.content_keys.values()])
        return {path: stored.get(f"w{key}") or self._again(path).words for path, key in self.content_keys.items()}

    @cached_property
    def _inverted(self) -> dict[bytes, list[str]]:
        paths = defaultdict(list)
        for path, words in self._words.items():
            for word in words.split():
                paths[word].append(path)
        return paths

    @cached_property
    def _summaries(self) -> dict[str, Summary]:
        stored = self.store.get_many([f"s{key}" for key in self.content_keys.values()])
        missing = list({key: path for path, key in self.content_keys.items() if f"s{key}" not in stored}.values())
        done, read = 0, set(self.snapshot.read)
        for batch in extract_files(self.snapshot, missing, self._masked):
            self._keep(batch)
            stored.update((f"s{self.content_keys[each.path]}", each.summary) for each in batch)
            done += len(batch)
            if self._progress and missing:
                self._progress(done, len(missing))
        self.snapshot.read = read  # no value rests on a file for its having been extracted
        return {path: _SUMMARY.decode(stored[f"s{key}"]) for path, key in self.content_keys.items()}

    def _keep(self, batch: Sequence[Extracted]) -> None:
        entries: dict[str, bytes] = {}
        for each in batch:
            if each.facts:
                key = self.content_keys[each.path]
                entries |= {f"s{key}": each.summary, f"w{key}": each.words, f"f{key}": each.facts}
        if entries:
            self.store.put_many(entries)

    def _facts(self, path: str) -> bytes:
        self.reads.files.add(path)
        self.extract()
        return self.store.get(f"f{self.content_keys[path]}") or self._again(path).facts

    def _again(self, path: str) -> Extracted:
        """Extract a file whose entry has been dropped or damaged since the run began."""
        if path in self._unread:
            return Extracted(path, b"")
        extracted = extract_file(self.snapshot, path, self._masked)
        self._keep([extracted])
        return extracted


def _is_unread(gaps: list[Gap]) -> bool:
    return bool(gaps) and gaps[0].line == 0


def _coverage(path: str, gaps: list[Gap]) -> Coverage:
    if not gaps:
        return Coverage(path, "parsed")
    if _is_unread(gaps):
        return Coverage(path, "skipped", gaps[0].reason)
    places = [
        f"line {gap.line}: {gap.reason}"
        if gap.line == gap.end_line
        else f"lines {gap.line}-{gap.end_line}: {gap.reason}"
        for gap in gaps
    ]
    more = f"; and {len(gaps) - _GAPS_NAMED} more" * (len(gaps) > _GAPS_NAMED)
    return Coverage(path, "partial", "; ".join(places[:_GAPS_NAMED]) + more)
