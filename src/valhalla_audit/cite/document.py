"""Finds the citations in Markdown or plain text.

Identifiers and most paths are ASCII, so they stand out from Chinese without spaces or backticks around them. The
other paths are known by the names of the tree's files and folders.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from msgspec.structs import replace

from valhalla_audit.cite.citations import Citation, CitedCall, File, Name, Setting
from valhalla_audit.cite.shapes import looks_like_code
from valhalla_audit.source.selection import LANGUAGES, suffix_of

_DATA = "md rst txt json yaml yml toml ini cfg xml proto fbs cmake sh in td go rs mm f90 asm java js ts so a"
_SUFFIX = "|".join(re.escape(each.lstrip(".")) for each in (*LANGUAGES, *_DATA.split()))
_SUFFIX += rf"|(?i:{_SUFFIX})(?=:\d)"  # with no line after it, `matrix.H` is no file
_PLAIN = re.compile(r"[\w.+-]*", re.ASCII)
_LINES = r"""(?:
    (?::|\#)L?(?P<line>\d{1,9})(?:[-–~]L?(?P<last>\d{1,9}))?
  | `?[ ]?[,(]?[ ]?(?:[Ll]ines?[ ]|L(?=\d)|的?[ ]?第[ ]?|(?=\d[\d~–-]{0,19}[ ]?行))
    (?P<said>\d{1,9})(?:[ ]?(?:[-–~]|to|至|到)[ ]?L?(?P<said_last>\d{1,9}))?(?:[ ]?行)?
)?"""
_FILE = re.compile(
    rf"(?<![\w.*/\\$~+}}>-])(?P<path>[\w.*/\\$~{{}}+-]{{0,400}}?[\w*}}]\.(?:{_SUFFIX}))(?!\w|\.\w|\(\)){_LINES}",
    re.ASCII | re.VERBOSE,
)
# Between backticks the ends are known, so a path may hold spaces or Chinese.
_QUOTED_FILE = re.compile(rf"(?<=`)(?P<path>[^`\s/]+/[^`:*]{{1,400}}\.(?:{_SUFFIX})){_LINES}(?=`)", re.VERBOSE)
_FOLDER = re.compile(r"(?<![\w./$~}>-])(?:[\w.-]+/)+[\w.-]*(?![\w./*<{$-])", re.ASCII)
_LINK = re.compile(
    r"(?:(?<=\]\()|(?<=\]\(<)(?P<bracketed>))(?P<path>(?(bracketed)[^<>#?:]+|(?!<)[^()\s#?:]+))"
    r"(?:#L(?P<line>\d{1,9})(?:-L?(?P<last>\d{1,9}))?|[#?][^()\s>]*)?(?=[)\s>])"
)
_NOT_CITED = re.compile(
    r"(?<![\w+])[a-z+]{2,10}://[^\s)>`\]\u2e80-\uffff]+|(?<![\w.-])[\w.-]+@[\w-]+\.[\w.]+|</?(?:br|b|i|p|a|img)\b[^<>]*>"
    r"|(?<=\]\()#[^)]{0,400}|\\n",
    re.ASCII,
)
_NAME = re.compile(r"(?<![\w$%])[A-Za-z_]\w*(?:(?:(?:<[\w :,*&]{0,80}>)?::~?|\.)[A-Za-z_]\w*)*", re.ASCII)
_FRAGMENT = re.compile(r"\*(?!\*)|[<{]\w+[>}]|\.\.\.|…")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(.{1,2000}?)\1")
_FENCE = re.compile(r"[\s>]*(?:[-*] )?(`{3,}|~{3,})\s*([\w+]*)[^`]*")
_DIAGRAMS = ("", "text", "txt", "plain", "plaintext", "mermaid", "plantuml", "markdown")
_ARROW = re.compile(r"(?:\([^()]*\))?(?:[`* ]*(?:[→⟶⇒➔➜]|--+>)[`* ]*|(?:[`* ]+|(?<=\)) )[-=]>[`* ]+)")
_TIGHT_ARROW = re.compile(r"(?:\(\))?->")
_ATTACHING = re.compile(
    r"(?:\([\w, *&.]*\))?(?:[`*\s|()\[\]:,—–-]|"
    r"\b(?:is|defined|declared|implemented|at|in|see)\b|定义|声明|实现|位于|[在于的中见])*"
)
_ARGUMENTS = re.compile(r"\((?:[ -(*-~]*\)|[ -~]*$)")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Z]\w+)|export +([A-Z]\w+)|(?<![\w-])([A-Z][A-Z\d_]+)=", re.ASCII)
_ENVIRONMENT = re.compile("environment variable|env var|环境变量", re.IGNORECASE)
_FULL_WIDTH = str.maketrans("：（）／，～　\xa0０１２３４５６７８９", ":()/,~  0123456789")
_FARTHEST_SUBJECT = 200
_PIECE = re.compile(r".{1,4000}(?:\s|$)|.{1,4000}")  # so that time grows in step with a very long line


def citations_in(text: str, paths: Iterable[str] = ()) -> Iterator[Citation]:
    """In the order in which they are written. `paths` are those of the tree."""
    unusual = _unusual_names(text, paths)
    variables = frozenset(word for match in _SHELL_VARIABLE.finditer(text) for word in match.groups() if word)
    fence = language = ""
    for number, line in enumerate(text.split("\n"), start=1):
        mark = _FENCE.fullmatch(line)
        if mark and not fence:
            fence, language = mark[1], mark[2].lower()
        elif mark and mark[1].startswith(fence) and not mark[2]:
            fence = language = ""
        else:
            for piece in _PIECE.findall(line):
                found = _Line(piece, number, bool(fence), variables, unusual).citations(language not in _DIAGRAMS)
                yield from sorted(found, key=lambda citation: (citation.start, citation.end))


def _unusual_names(text: str, paths: Iterable[str]) -> re.Pattern[str]:
    """A pattern for the tree's folder and file names that hold spaces, brackets, Chinese or a suffix in capitals."""
    names: dict[str, str] = {}  # each with what must follow it
    for folder, _, file in (path.rpartition("/") for path in paths):
        if not _PLAIN.fullmatch(folder.replace("/", "")):
            names |= {name: r"(?=[/\\])" for name in folder.split("/") if not _PLAIN.fullmatch(name)}
        if suffix_of(file) and not (_PLAIN.fullmatch(file) and file.endswith(suffix_of(file))):
            names[file] = ""
    longest_first = sorted((name for name in names if name in text), key=len, reverse=True)
    return re.compile(f"({'|'.join(re.escape(name) + names[name] for name in longest_first) or '(?!)'})")


def _plain(name: re.Match[str]) -> str:
    """An ordinary name of the same length and kind."""
    suffix = suffix_of(name[0])
    return (suffix if _PLAIN.fullmatch(suffix) else "").rjust(len(name[0]), "x")


class _Line:
    """Reads the citations of one line.

    Whatever is read from `rest` is blanked there, so that nothing is read twice and columns stay as they are.
    """

    def __init__(
        self, written: str, number: int, fenced: bool, variables: frozenset[str], unusual: re.Pattern[str]
    ) -> None:
        self.unusual = unusual
        self.written = written
        self.number = number
        self.variables = variables
        self.about_environment = _ENVIRONMENT.search(written) is not None
        parts = unusual.split(written)
        parts[::2] = [part.translate(_FULL_WIDTH) for part in parts[::2]]
        self.text = "".join(parts)
        self.rest = _NOT_CITED.sub(lambda match: " " * len(match[0]), self.text)
        self.settings: list[Setting] = ["block" if fenced else "prose"] * len(written)
        for span in () if fenced else _CODE_SPAN.finditer(self.text):
            self.settings[span.start(2) : span.end(2)] = ["code"] * len(span[2])

    def citations(self, is_program: bool) -> list[Citation]:
        """The line's citations. In a code listing only qualified names count: the others are mostly its own."""
        files = [*self._files(_LINK), *self._files(_QUOTED_FILE), *self._files(_FILE), *self._folders()]
        words = [name for match in _NAME.finditer(self.rest) if (name := self._name(match))]
        names = [name for name in words if ("::" in name.text if is_program else self._is_cited(name))]
        arrows = [] if is_program else list(self._arrows(words))
        return [*(self._with_subjects(file, names, files) for file in files), *names, *arrows]

    def _files(self, pattern: re.Pattern[str]) -> Iterator[File]:
        for match in pattern.finditer(self.unusual.sub(_plain, self.rest) if pattern is _FILE else self.rest):
            if pattern is _QUOTED_FILE and not self._is_one_path(match):
                continue
            numbers = match.groupdict()
            line = int(numbers["line"] or numbers.get("said") or 0)
            path = self.rest[slice(*match.span("path"))]
            path = unquote(path) if pattern is _LINK else path.replace("\\_", "_").replace("\\", "/")
            emphasis = pattern is _FILE and self.settings[match.start()] != "code" and path.startswith("**")
            start = match.start() + 2 * emphasis
            self._blank(match)
            yield File(
                text=self.written[start : match.end()].replace("`", ""),
                document_line=self.number,
                start=start,
                end=match.end(),
                setting=self.settings[start],
                path=path[start - match.start() :],
                line=line,
                end_line=max(line, int(numbers["last"] or numbers.get("said_last") or 0)),
                linked=pattern is _LINK,
            )

    def _is_one_path(self, match: re.Match[str]) -> bool:
        """Whether a match is one unusual path: not the words between two code spans, nor a command with several."""
        path = match["path"]
        unusual = " " in path or not path.isascii()
        return unusual and self.settings[match.start()] == "code" and not _FILE.search(f"{path}_")

    def _folders(self) -> Iterator[File]:
        """The words with slashes that may be folders.

        `Load/Store` is two names, and `in/out` is nothing. What passes here is still checked against the tree.
        """
        for match in _FOLDER.finditer(self.unusual.sub(_plain, self.rest)):
            start, end = match.span()
            path = self.rest[start:end].rstrip(".")
            is_lower_case = match[0].islower() and path.lower() != path.upper()
            if is_lower_case and (self.settings[start] == "code" or path.endswith("/") or path.count("/") > 1):
                self._blank(match)
                setting = self.settings[start]
                yield File(text=path, document_line=self.number, start=start, end=end, setting=setting, path=path)

    def _blank(self, match: re.Match[str]) -> None:
        self.rest = self.rest[: match.start()] + " " * len(match[0]) + self.rest[match.end() :]

    def _name(self, match: re.Match[str]) -> Name | None:
        start, end = match.span()
        setting = self.settings[start]
        starred = setting == "code" and self.text[start - 1] == "*"
        if (match[0][0] == "_" and starred) or (
            _FRAGMENT.match(self.text, end) and self._is_fragment(match[0], setting)
        ):
            return None
        return Name(
            text=self.written[start:end],
            document_line=self.number,
            start=start,
            end=end,
            setting=setting,
            parts=tuple(re.split(r"::|\.", re.sub("<[^>]*>", "", match[0]))),
            called=self.text.startswith("()", end)
            or (setting != "prose" and bool(_ARGUMENTS.match(self.written, end))),
            from_shell=match[0] in self.variables or (self.about_environment and match[0].isupper()),
        )

    @staticmethod
    def _is_fragment(word: str, setting: Setting) -> bool:
        """Whether a word before a wildcard stands for a family of names, as in `vendor*` and `OPTION_<name>`.

        In a sentence, a star is more often emphasis.
        """
        return word.endswith("_") or (setting == "code" and word[0].islower())

    def _is_cited(self, name: Name) -> bool:
        if len(name.parts) > 1 or looks_like_code(name.text):
            return True
        opens_span = name.setting == "code" and self.text[name.start - 1] == "`"
        alone = opens_span and (name.called or self.text.startswith("`", name.end))
        return len(name.text) > 2 and (alone or self.text.startswith("()", name.end))

    def _arrows(self, words: list[Name]) -> Iterator[CitedCall]:
        starting = {word.start: word for word in words}
        for caller in words:
            # `pool->Get()` is a member's access, unless what stands before it is no variable.
            tight = len(caller.parts) > 1 or caller.text[0].isupper()
            arrow = _ARROW.match(self.text, caller.end) or (tight and _TIGHT_ARROW.match(self.text, caller.end))
            callee = starting.get(arrow.end()) if arrow else None
            if callee and any(map(self._is_cited, (caller, callee))):
                yield CitedCall(
                    text=f"{caller.text} → {callee.text}",
                    document_line=self.number,
                    start=caller.start,
                    end=callee.end,
                    setting=caller.setting,
                    caller=caller,
                    callee=callee,
                )

    def _with_subjects(self, file: File, names: list[Name], files: list[File]) -> File:
        if not file.line:
            return file
        rivals = [
            other for other in files if other.line not in (0, file.line) and _gap(other, file) < _FARTHEST_SUBJECT
        ]
        own = [name for name in names if _gap(name, file) < _FARTHEST_SUBJECT and self._belongs(name, file, rivals)]
        own.sort(key=lambda name: (not self._attaches(name, file), _gap(name, file)))
        return replace(file, subjects=tuple(own), attached=bool(own) and self._attaches(own[0], file))

    def _belongs(self, name: Name, file: File, rivals: list[File]) -> bool:
        """Whether no rival place is nearer to a name than this file. A link and its label are one place."""
        rank = (not self._attaches(name, file), _gap(name, file))
        return all(rank <= (not self._attaches(name, other), _gap(name, other)) for other in rivals)

    def _attaches(self, name: Name, file: File) -> bool:
        between = self.text[min(name.end, file.end) : max(name.start, file.start)]
        return _ATTACHING.fullmatch(between) is not None


def _gap(first: Citation, second: Citation) -> int:
    return max(first.start, second.start) - min(first.end, second.end)
