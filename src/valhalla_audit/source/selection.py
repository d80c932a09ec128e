"""Which paths are code, and which of those an audit leaves out."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from valhalla_audit.model.errors import InputError

Language = Literal["python", "stub", "cpp"]
Kind = Language | Literal["data", "other"]

_CPP = """.c .cc .cpp .cxx .c++ .cp .cppm .ccm .cxxm .ixx .mpp .h .hh .hpp .hxx .h++ .hp .cu .cuh .hip .inc .inl
    .icc .ipp .tpp .txx .tcc .def .asc .cce .metal .sycl"""
CYTHON_SUFFIXES = (".pyx", ".pxd", ".pxi")
SWIG_SUFFIXES = (".i", ".swg", ".swig")
# Cython is read into the facts of Python, and SWIG's interface files into those of C++.
LANGUAGES: dict[str, Language] = {
    **dict.fromkeys((".py", *CYTHON_SUFFIXES), "python"),
    **dict.fromkeys((*_CPP.split(), *SWIG_SUFFIXES), "cpp"),
    ".pyi": "stub",
}
_UNREAD = {
    "Rust": ".rs", "Fortran": ".f .for .f77 .f90 .f95 .f03 .f08 .pyf", "Assembly": ".s .sx .asm .nasm .ptx",
    "Objective-C": ".m", "Objective-C++": ".mm", "Go": ".go", "Zig": ".zig", "Swift": ".swift", "Nim": ".nim",
    "Mojo": ".mojo", "Ada": ".adb .ads", "ISPC": ".ispc", "OpenCL": ".cl", "SIP": ".sip", "HLSL": ".hlsl",
    "GLSL": ".glsl .comp .vert .frag", "WGSL": ".wgsl", "Slang": ".slang",
}  # fmt: skip
# Native code that an extension may be made of, so that passing over it in silence would hide part of a chain.
UNREAD_LANGUAGES = {suffix: language for language, suffixes in _UNREAD.items() for suffix in suffixes.split()}
# Operator schemas and settings: not code, but what an audit finds depends on them.
DATA_SUFFIXES = frozenset({".yaml", ".yml", ".toml"})
TESTS = frozenset({"test", "tests"})
LEFT_OUT = TESTS | {"third_party", "3rdparty", "thirdparty", "vendor", "extern"}
BY_DEFAULT = "left out by default"

_UNIT_SUFFIXES = (
    ".c", ".cc", ".cpp", ".cxx", ".c++", ".cp", ".cu", ".hip", ".asc", ".cce", ".metal", ".sycl", ".mm", ".pyx",
)  # fmt: skip
_REPEATED = ".src"
_TEMPLATES = (_REPEATED, ".in", ".tp", ".tpl", ".tmpl", ".templ", ".template", ".j2", ".jinja", ".jinja2")
_TEMPITA = (".in", ".tp")
_ENDS_OF_CYTHON = frozenset(each[-3:] for each in (*CYTHON_SUFFIXES, *_TEMPITA))  # for a quick first test
_ENVIRONMENT_MARKS = ("/pyvenv.cfg", "/conda-meta/history")
_WINDOWS_SEPARATOR = re.compile(r"\\(?=[\w*]|$)")  # before anything else, a backslash is an escape


def suffix_of(path: str) -> str:
    """The end of a file's name from its last dot, in lower case; empty when it has none."""
    _, dot, ending = path.rpartition(".")
    return "" if not dot or "/" in ending else dot + ending.lower()


def written_from(path: str) -> str:
    """The file that a build writes from a template of native code, such as `a.pyx` from `a.pyx.in`; else the path."""
    if not path.endswith(_TEMPLATES):
        return path
    plain = path.rpartition(".")[0]
    suffix = suffix_of(plain)
    return plain if LANGUAGES.get(suffix) == "cpp" or suffix in CYTHON_SUFFIXES or suffix in UNREAD_LANGUAGES else path


def code_suffix(path: str) -> str:
    """As `suffix_of`, but for a template that can be read, that of the file which it stands for."""
    suffix = suffix_of(path)
    if suffix not in _TEMPLATES:
        return suffix
    inner = suffix_of(written_from(path))
    is_read = suffix in _TEMPITA if inner in CYTHON_SUFFIXES else suffix == _REPEATED and inner in LANGUAGES
    return inner if is_read else suffix


def unread_language(path: str) -> str:
    """The language of native code that cannot be analysed; empty for any other file."""
    if code_suffix(path) in LANGUAGES:
        return ""
    suffix = suffix_of(written_from(path))
    return UNREAD_LANGUAGES.get(suffix) or (
        "Templated Cython" if suffix in CYTHON_SUFFIXES else "Templated C or C++" if suffix in LANGUAGES else ""
    )


def kind_of(path: str) -> Kind:
    suffix = code_suffix(path)
    return LANGUAGES.get(suffix) or ("data" if suffix in DATA_SUFFIXES else "other")


def is_cython(path: str) -> bool:
    return path[-3:].lower() in _ENDS_OF_CYTHON and code_suffix(path) in CYTHON_SUFFIXES


def is_c(path: str) -> bool:
    return path.endswith((".c", f".c{_REPEATED}"))


def is_swig(path: str) -> bool:
    return code_suffix(path) in SWIG_SUFFIXES


def is_compiled(path: str) -> bool:
    """Whether a file has C declarations and bodies: it is C, C++ or Cython."""
    return kind_of(path) == "cpp" or is_cython(path)


def is_header(path: str) -> bool:
    return not written_from(path).lower().endswith(_UNIT_SUFFIXES)


def is_vendored(path: str) -> bool:
    """Whether a file lies in a folder of third-party code, and in none of tests."""
    folders = path.split("/")[:-1]
    return TESTS.isdisjoint(folders) and not LEFT_OUT.isdisjoint(folders)


def folders_above(path: str) -> Iterator[str]:
    """The folders that hold a path, the nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


class FileSelection:
    """Decides which paths are audited.

    Globs are as in `.gitignore`. `include` brings back what is left out by default; `exclude` always wins.
    """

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
        """As `reason_to_skip`, but ignoring `exclude`."""
        reason = self._default_for(path.rpartition("/")[0])
        return "" if reason and self._included and self._included(path) else reason

    def _default_for(self, folder: str) -> str:
        reason = self._folders.get(folder)
        if reason is None:
            parent, _, name = folder.rpartition("/")
            reason = self._default_for(parent) or (BY_DEFAULT if name in LEFT_OUT else "")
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
