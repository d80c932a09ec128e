"""Which files and lines differ between the base and the working tree."""

from functools import cached_property

from rapidfuzz.distance import Indel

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

    def covers(self, path: str, first: int, last: int) -> bool:
        """Whether anything but spacing and `//` comments changed within these lines of the working tree."""
        if path in self.touched and path not in self._stretches:
            self._stretches[path] = self._compare(path)
        return any(start <= last and first <= end for start, end in self._stretches.get(path, ()))

    def _compare(self, path: str) -> list[tuple[int, int]]:
        """The first and last line of each change. A removal lies between lines, so it ends before it starts."""
        new = _written(self._head.text(path))
        old = _written(self._base.text(self.touched[path])) if self.touched[path] else {}
        codes = {text: code for code, text in enumerate({*old.values(), *new.values()})}
        numbers = [*new, max(new, default=0) + 1]
        edits = Indel.opcodes([codes[text] for text in old.values()], [codes[text] for text in new.values()])
        return [
            (numbers[edit.dest_start], numbers[edit.dest_end - 1] if edit.dest_end else 0)
            for edit in edits
            if edit.tag != "equal"
        ]


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _written(text: bytes) -> dict[int, bytes]:
    lines = (b" ".join(line.split()) for line in text.split(b"\n"))
    return {number: line for number, line in enumerate(lines, start=1) if line and not line.startswith(b"//")}
