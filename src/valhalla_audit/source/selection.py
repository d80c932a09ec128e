"""Which paths are code, and which of those an audit leaves out."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from valhalla_audit.model.errors import InputError

Language = Literal["python", "stub", "cpp"]
Kind = Language | Literal["data", "other"]

_CPP = ".c .cc .cpp .cxx .c++ .h .hh .hpp .hxx .h++ .cu .cuh .hip .inc .inl .ipp .tpp .tcc .def .asc .cce .metal"
LANGUAGES: dict[str, Language] = {".py": "python", ".pyi": "stub", **dict.fromkeys(_CPP.split(), "cpp")}
# Code that can stand between Python and C++, so that passing over it in silence would hide part of a chain.
UNREAD_LANGUAGES = {".pyx": "Cython", ".pxd": "Cython", ".pxi": "Cython", ".i": "SWIG", ".mm": "Objective-C++"}
# Operator schemas and settings: not code, but what an audit finds depends on them.
DATA_SUFFIXES = frozenset({".yaml", ".yml", ".toml"})
LEFT_OUT = frozenset({"test", "tests", "third_party", "3rdparty", "thirdparty", "vendor", "extern"})

_UNIT_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".asc", ".cce", ".metal", ".mm")
_ENVIRONMENT_MARKS = ("/pyvenv.cfg", "/conda-meta/history")
_WINDOWS_SEPARATOR = re.compile(r"\\(?=[\w*]|$)")  # before anything else, a backslash is an escape


def suffix_of(path: str) -> str:
    """The end of a file's name from its last dot, in lower case; empty when it has none."""
    _, dot, ending = path.rpartition(".")
    return "" if not dot or "/" in ending else dot + ending.lower()


def kind_of(path: str) -> Kind:
    suffix = suffix_of(path)
    return LANGUAGES.get(suffix) or ("data" if suffix in DATA_SUFFIXES else "other")


def is_header(path: str) -> bool:
    return not path.lower().endswith(_UNIT_SUFFIXES)


def folders_above(path: str) -> Iterator[str]:
    """The nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


class Selection:
    """Globs are as in `.gitignore`. `include` brings back what is left out by default; `exclude` always wins."""

    def __init__(self, paths: Iterable[str], include: Sequence[str], exclude: Sequence[str]) -> None:
        self._included = path_matcher(include)
        self._excluded = path_matcher(exclude)
        marks = [path for path in paths if path.endswith(_ENVIRONMENT_MARKS)]
        environments = (path.removesuffix(mark) for path in marks for mark in _ENVIRONMENT_MARKS if path.endswith(mark))
        self._folders = {"": "", **dict.fromkeys(environments, "virtual environment")}

    def reason_to_skip(self, path: str) -> str:
        """Why a path is left out; empty when it is audited."""
        return "excluded" if self._excluded and self._excluded(path) else self.default_reason(path)

    def default_reason(self, path: str) -> str:
        """The same, whatever `exclude` says."""
        reason = self._default_for(path.rpartition("/")[0])
        return "" if reason and self._included and self._included(path) else reason

    def _default_for(self, folder: str) -> str:
        reason = self._folders.get(folder)
        if reason is None:
            parent, _, name = folder.rpartition("/")
            reason = self._default_for(parent) or ("left out by default" if name in LEFT_OUT else "")
            self._folders[folder] = reason
        return reason


def path_matcher(globs: Sequence[str]) -> Callable[[str], bool] | None:
    """The test of a path against patterns as in `.gitignore`; None when there are none."""
    if not globs:
        return None
    from pathspec import GitIgnoreSpec

    globs = [glob if "/" in glob else _WINDOWS_SEPARATOR.sub("/", glob) for glob in globs]
    # A shell completes a folder to `./name/`, which a `.gitignore` would spell `/name/`.
    lines = [glob[1:] if glob.startswith("./") else glob for glob in globs]
    try:
        return GitIgnoreSpec.from_lines(lines).match_file
    except (ValueError, re.error) as error:
        raise InputError(
            f"bad glob among {', '.join(globs)}: {error}", "globs are written as in a .gitignore file"
        ) from None
