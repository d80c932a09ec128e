"""What a document says about the source, and what is concluded of it."""

from typing import Literal

from msgspec import Struct

Standing = Literal["holds", "moved", "absent", "unknown"]
# Where a citation stands says how surely it means this tree: in backticks, in a sentence, or in a fenced block.
Setting = Literal["code", "prose", "block"]


class Citation(Struct, frozen=True, kw_only=True):
    """A piece of a document that refers to the source. `start` and `end` are its columns in the line."""

    text: str
    document_line: int
    start: int
    end: int
    setting: Setting


class Name(Citation, frozen=True, kw_only=True):
    """A cited name: `a::b::c`, `a.b.c` or one identifier. `called` says that parentheses follow it.

    `from_shell` says that the document treats it as an environment variable, which any program might read.
    """

    parts: tuple[str, ...]
    called: bool
    from_shell: bool


class File(Citation, frozen=True, kw_only=True):
    """A cited file or folder, perhaps with lines.

    `subjects` are the names beside it, nearest first; `attached` says that the first is said to be right there.
    """

    path: str
    line: int = 0
    end_line: int = 0
    linked: bool = False  # the target of a Markdown link
    subjects: tuple[Name, ...] = ()
    attached: bool = False


class CitedCall(Citation, frozen=True, kw_only=True):
    """A claim that one function calls another, written `caller → callee`."""

    caller: Name
    callee: Name


class Ruling(Struct, frozen=True):
    """A verdict with its reason. The place is where the thing is, or where the suggested one is."""

    verdict: Standing
    reason: str
    path: str = ""
    line: int = 0
    suggestion: str = ""


class CheckedCitation(Struct, frozen=True, kw_only=True):
    """An entry of `cite --format json`."""

    document: str
    document_line: int
    text: str
    verdict: Standing
    path: str
    line: int
    suggestion: str
    reason: str
