"""From documents to a verdict on each of their citations."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from valhalla_audit.cite.arrows import Arrows
from valhalla_audit.cite.citations import CheckedCitation, CitedCall, File, Name, Ruling
from valhalla_audit.cite.definitions import NamedPlaces
from valhalla_audit.cite.document import citations_in
from valhalla_audit.cite.lines import CitedLines
from valhalla_audit.cite.names import DEFINED, CitedNames
from valhalla_audit.cite.paths import CitedPaths
from valhalla_audit.cite.usage import Usage
from valhalla_audit.model.encoding import is_binary, to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.text import at
from valhalla_audit.pipeline.project import Project
from valhalla_audit.source.selection import suffix_of

MAX_BYTES = 8 * 2**20
_MAX_NAMESAKES = 50


class Document(Struct, frozen=True):
    """A document to check. `home` is its path in the tree: empty if it is elsewhere, None to tell from `path`."""

    path: Path
    text: str
    home: str | None = None


def read_document(path: Path) -> Document:
    hint = "cite reads Markdown or plain text; name each file"
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", hint) from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 2**20} MiB")
    if is_binary(raw) or raw.startswith(b"%PDF"):
        raise InputError(f"{path} is not a text file", hint)
    return Document(path, to_text(raw).decode())


def check(documents: Sequence[Document], project: Project) -> list[CheckedCitation]:
    checker = _Checker(documents, project)
    return [checked for document in documents for checked in checker.check(document)]


class _Checker:
    def __init__(self, documents: Sequence[Document], project: Project) -> None:
        self.project = project
        self.cited = {each: list(citations_in(each.text, project.snapshot.tree.paths)) for each in documents}
        words = {word for each in self.cited.values() for cited in each for word in re.findall(r"\w+", cited.text)}
        usage = Usage(project.index, words, {self.within(document) for document in documents})
        definitions = NamedPlaces(project.index)
        self.paths = CitedPaths(project.index, usage)
        self.lines = CitedLines(definitions, usage)
        self.names = CitedNames(definitions, usage, project.linker, self.paths.packages)
        self.arrows = Arrows(definitions, usage, self.names, project.linker)

    def within(self, document: Document) -> str:
        """A document's path in the tree; empty when it is elsewhere."""
        if document.home is not None:
            return document.home
        path, root = document.path.resolve(), self.project.snapshot.root
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else ""

    def check(self, document: Document) -> Iterator[CheckedCitation]:
        citations = self.cited[document]
        home = posixpath.dirname(own) if (own := self.within(document)) else None
        names = (self.names.judge(each) for each in citations if isinstance(each, Name))
        in_view = [ruling.path for ruling in names if ruling and ruling.reason == DEFINED]
        bases = self.paths.bases([own, *in_view, *(each.path for each in citations if isinstance(each, File))])
        for citation in citations:
            ruling = None
            match citation:
                case File():
                    ruling = self.file(citation, home, bases)
                case Name():
                    ruling = self.names.judge(citation)
                case CitedCall():
                    ruling = self.arrows.judge(citation)
            if ruling:
                yield CheckedCitation(
                    document=str(document.path),
                    document_line=citation.document_line,
                    text=citation.text,
                    verdict=ruling.verdict,
                    path=ruling.path,
                    line=ruling.line,
                    suggestion=ruling.suggestion,
                    reason=ruling.reason,
                )

    def file(self, file: File, home: str | None, bases: set[str]) -> Ruling | None:
        if found := self.paths.find(file, home, bases):
            if file.line:
                return self.lines.judge(file, found[:_MAX_NAMESAKES])
            if len(found) > 1 and "/" not in file.path.strip("./") and not suffix_of(file.path) and not file.linked:
                return Ruling("unknown", f"{len(found)} folders have that name")
            return Ruling("holds", "it exists" if len(found) == 1 else f"one of {len(found)} so named", found[0])
        if doubt := self.paths.doubt(file, home):
            return Ruling("unknown", doubt) if suffix_of(file.path) or file.linked else None
        others = self.paths.elsewhere(file, home)[:_MAX_NAMESAKES]
        if not others:
            return self.paths.missing(file)
        there = self.lines.judge(file, others) if file.line else Ruling("holds", "", others[0])
        place = at(there.path, there.line)
        if others[0].endswith(f"/{posixpath.normpath(file.path)}") and not self.paths.is_rooted(file):
            # The end of a real path may stand for it, or for a file of another project; a name can tell which.
            if file.attached:
                return there
            return Ruling("unknown", "only the end of a longer path", there.path, there.line, place)
        if there.verdict in ("holds", "moved"):
            return Ruling("moved", "it is in another folder", there.path, there.line, place)
        return Ruling("absent", "no such file", there.path, 0, there.path)
