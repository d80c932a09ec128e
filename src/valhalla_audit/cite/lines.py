"""Judges a cited line by the names that the document puts beside it."""

import re

from valhalla_audit.cite.citations import File, Name, Ruling
from valhalla_audit.cite.definitions import NamedPlace, NamedPlaces
from valhalla_audit.cite.usage import Usage
from valhalla_audit.source.tree import UnreadableError

_LONGEST_HEAD = 4  # lines of decorators, template parameters or return type above a name
_NOT_A_HEAD = re.compile(rb"^\s*$|[;{}]|:\s*$")


class CitedLines:
    def __init__(self, definitions: NamedPlaces, usage: Usage) -> None:
        self._definitions = definitions
        self._usage = usage

    def judge(self, file: File, paths: list[str]) -> Ruling:
        """Rule on a cited line. `paths` are the files that may be meant; the one that bears it out best decides."""
        rulings = [self._in(file, path) for path in paths]
        return min(rulings, key=lambda ruling: ruling[0])[1]

    def _in(self, file: File, path: str) -> tuple[int, Ruling]:
        """The ruling for one file, with its rank: the lower, the better it bears the citation out."""
        try:
            lines = self._usage.code(path).removesuffix(b"\n").split(b"\n")
        except UnreadableError as error:
            return 5, Ruling("unknown", error.reason, path)
        exists = file.end_line <= len(lines)
        subjects = file.subjects[:1] if file.attached else file.subjects
        for name in file.subjects if exists else ():
            if self._is_at(name, file, path, lines) and (name in subjects or not self._defined(subjects[0], path)):
                return 0, Ruling("holds", f"{name.text} is there", path, file.line)
        for name in subjects:
            if line := self._line_of(name, file, path):
                return 1, Ruling("moved", f"{name.text} is at line {line}", path, line, f"{path}:{line}")
        if file.attached and (ruling := self._in_another_file(subjects[0], path)):
            return 3, ruling
        if not exists:
            return 4, Ruling("absent", f"the file ends at line {len(lines)}", path)
        return 2, Ruling("holds", "the line exists; nothing beside it says what should be there", path, file.line)

    def _defined(self, name: Name, path: str) -> list[NamedPlace]:
        """A name's definitions in a file.

        Namespaces are left out, since they span too much to say anything of a line. A qualifier in lower case need not
        match, since Python's public names skip modules.
        """
        found = self._definitions.in_file(path, name.parts[-2:])
        if not found and (len(name.parts) < 2 or not name.parts[-2][0].isupper()):
            found = self._definitions.in_file(path, name.parts[-1:])
        return [each for each in found if each.kind != "scope"]

    def _is_at(self, name: Name, file: File, path: str, lines: list[bytes]) -> bool:
        defined = self._defined(name, path)
        if any(_head(each, lines) <= file.line <= file.end_line <= each.end_line for each in defined):
            return True
        return any(file.line <= line <= file.end_line for line in self._usage.lines_with(name.parts[-1], path))

    def _line_of(self, name: Name, file: File, path: str) -> int:
        """Where the name is now: its nearest definition or, if it is said to be right there, its nearest use."""
        defined = self._defined(name, path)
        lines = [each.line for each in defined if each.kind == defined[0].kind]
        if not lines and file.attached:
            lines = list(self._usage.lines_with(name.parts[-1], path))
        return min(lines, key=lambda line: abs(line - file.line), default=0)

    def _in_another_file(self, name: Name, path: str) -> Ruling:
        found = self._definitions.named(name.parts)
        if len({each.parts for each in found if each.kind == found[0].kind}) != 1:
            return Ruling("unknown", f"{name.text} is not in this file", path)
        place = f"{found[0].path}:{found[0].line}"
        return Ruling("moved", f"{name.text} is in another file", found[0].path, found[0].line, place)


def _head(definition: NamedPlace, lines: list[bytes]) -> int:
    line = definition.line
    while line > max(1, definition.line - _LONGEST_HEAD) and not _NOT_A_HEAD.search(lines[line - 2]):
        line -= 1
    return line
