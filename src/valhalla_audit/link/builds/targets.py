"""What a build makes, and from which files."""

import posixpath
import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

UNKNOWN = "\0"  # in place of a piece of text that is only known when the build runs

_NAMING = re.compile(r"(?:[-/]D)?\s*([A-Za-z_]\w*)=\"?([A-Za-z_]\w*)\"?")


class Target(Struct, frozen=True, array_like=True, cache_hash=True):
    """An extension module, a library or a program, declared at `path` and `line`.

    `module` is the name that Python imports, if any. `sources` are patterns of the tree's paths, in which `*` stays
    inside a name and `**` does not. `defines` holds the macros whose values are names. A module that is compiled on
    first use by the objects of a class has that class's dotted name in `owner`, and the methods that return it in
    `loaders`. Any module that is so compiled `is_loaded`. A target `is_detached` when its script lies inside a project
    that never adds it.
    """

    module: str
    path: str
    line: int
    sources: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    folders: tuple[str, ...] = ()
    owner: str = ""
    loaders: tuple[str, ...] = ()
    is_loaded: bool = False
    is_detached: bool = False


def placed(texts: Iterable[str], folders: Iterable[str]) -> tuple[str, ...]:
    """Turn a script's paths into patterns of the tree's paths.

    A text that starts with `/` starts at the source; others, at any of the folders.
    """
    starts = list(folders)
    found = (
        posixpath.normpath(posixpath.join(folder, text.replace("\\", "/").replace(UNKNOWN, "*")).lstrip("/"))
        for text in texts
        if text.strip(f"{UNKNOWN}*/") and not text.startswith(UNKNOWN)
        for folder in starts
    )
    return tuple(sorted({each for each in found if not each.startswith("..")}))


def definitions(flags: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """The name and value of each `NAME=VALUE` or `-DNAME=VALUE` whose value is an identifier."""
    return tuple(sorted({(found[1], found[2]) for flag in flags if (found := _NAMING.fullmatch(flag))}))


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> re.Pattern[str]:
    """The regular expression for one of a target's `sources`."""
    pieces = re.split(r"((?:\*\*+/)+|\*+|\?)", pattern)
    wild = {"*": "[^/]*", "?": "[^/]"}
    return re.compile(
        "".join(
            wild.get(piece, "(?:.*/)?" if piece[-1] == "/" else ".*") if at % 2 else re.escape(piece)
            for at, piece in enumerate(pieces)
        )
    )
