"""Which files and lines differ between the base and the working tree."""

from functools import cached_property

from rapidfuzz.distance import Indel

from valhalla_audit.source.selection import UNREAD_LANGUAGES, kind_of, suffix_of
from valhalla_audit.source.snapshot import Snapshot


class Changes:
    def __init__(self, base: Snapshot, head: Snapshot) -> None:
        self._base = base
        self._head = head
        self._stretches: dict[str, list[tuple[int, int]]] = {}

    @cached_property
    def lost(self) -> list[str]:
        """The files of code that were audited at the base, and are not now."""
        return [path for path in self._base.files if path not in self._head.files]

    @cached_property
    def touched(self) -> dict[str, str]:
        """Each new, edited or moved file of code, with its path at the base, which is empty for a new one."""
        old = self._base.files
        by_digest = {old[path].digest: path for path in self.lost}
        by_name = {_name(path): path for path in self.lost}
        return {
            path: path if path in old else by_digest.get(file.digest) or by_name.get(_name(path), "")
            for path, file in self._head.files.items()
            if path not in old or old[path].digest != file.digest
        }

    @cached_property
    def others(self) -> list[str]:
        """The schemas, build scripts and files in languages that are not read, which are new, edited or gone."""

        def digests(snapshot: Snapshot) -> dict[str, str]:
            unread = [path for path in snapshot.others if suffix_of(path) in UNREAD_LANGUAGES]
            known = snapshot.watched() | {path: snapshot.digest(path) for path in unread}
            return {path: known[path] for path in snapshot.others if path in known}

        return sorted({path for path, _ in digests(self._base).items() ^ digests(self._head).items()})

    def covers(self, path: str, first: int, last: int) -> bool:
        """Whether anything but spacing and `//` comments changed within these lines of the working tree."""
        return path in self.touched and any(start <= last and first <= end for start, end in self.stretches(path))

    def stretches(self, path: str) -> list[tuple[int, int]]:
        """The first and last line of each change. A removal lies between lines, so it ends before it starts."""
        if path not in self._stretches:
            self._stretches[path] = self._compare(path)
        return self._stretches[path]

    def _compare(self, path: str) -> list[tuple[int, int]]:
        origin, is_indented = self.touched.get(path, path), kind_of(path) != "cpp"
        new = _written(self._head.text(path), is_indented) if path in self._head.tree else {}
        old = _written(self._base.text(origin), is_indented) if origin in self._base.tree else {}
        codes = {text: code for code, text in enumerate({*old.values(), *new.values()})}
        numbers = [*new, max(new, default=0) + 1]
        edits = Indel.opcodes([codes[text] for text in old.values()], [codes[text] for text in new.values()])
        inserted = {end for edit in edits if edit.tag == "insert" for end in (edit.dest_start, edit.dest_end)}
        return [
            (numbers[edit.dest_start], numbers[edit.dest_end - 1] if edit.dest_end else 0)
            for edit in edits
            if edit.tag == "insert" or (edit.tag == "delete" and edit.dest_start not in inserted)
        ]


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _written(text: bytes, is_indented: bool) -> dict[int, bytes]:
    """Each line that is more than spacing or a comment. In Python and YAML, its indentation counts."""
    found = {}
    for number, line in enumerate(text.split(b"\n"), start=1):
        if (words := b" ".join(line.split())) and not words.startswith(b"#" if is_indented else b"//"):
            found[number] = line[: len(line) - len(line.lstrip())] * is_indented + words
    return found
