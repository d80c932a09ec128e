"""The language of a file, and its counts of code, comment and blank lines. Languages have cloc's names."""

import re
from functools import cache

from valhalla_audit.source.selection import code_suffix

HEADER = "C/C++ Header"
COMPILED = frozenset({"C", "C++", "CUDA", "HIP", "Ascend C", "Objective-C", "Objective-C++", "Assembly"})

# Each alternative starts with a plain character, which lets the engine skip ahead to the next one. A literal ends in
# a group, so that something of it is left when the matches are cut out.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*(")'
_QUOTED = r"'[^'\\\n]*(?:\\.[^'\\\n]*)*(')"
_BLOCK = r"/\*[^*]*\*+(?:[^/*][^*]*\*+)*/"
_SLASHES = rf"""//.*|{_BLOCK}|{_STRING}|'\\?"(')"""
_HASH = rf"#(?!!).*|{_STRING}|{_QUOTED}"
_DOCSTRING = r'''"""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"""'''
_PYTHON = "|".join((_DOCSTRING, _DOCSTRING.replace('"', "'"), _HASH))
_MARKUP = r"<!--[\s\S]*?(?:-->|\Z)"
_ASSEMBLY = rf"//.*|{_BLOCK}|;.*|#.*"
_NONE = ""

# The comments of each language, and the endings or whole names of its files.
_LANGUAGES = {
    "C": (_SLASHES, ".c"),
    "C++": (_SLASHES, ".cc .cpp .cxx .c++ .cp .cppm .ccm .cxxm .ixx .mpp .sycl .inl .icc .ipp .tpp .txx .tcc"),
    HEADER: (_SLASHES, ".h .hh .hpp .hxx .h++ .hp"),
    "CUDA": (_SLASHES, ".cu .cuh"),
    "HIP": (_SLASHES, ".hip"),
    "Ascend C": (_SLASHES, ".asc .cce"),
    "C/C++ Fragment": (_SLASHES, ".inc .def"),
    "Objective-C": (_SLASHES, ".m"),
    "Objective-C++": (_SLASHES, ".mm"),
    "OpenCL": (_SLASHES, ".cl"),
    "GLSL": (_SLASHES, ".glsl"),
    "Metal": (_SLASHES, ".metal"),
    "Assembly": (_ASSEMBLY, ".s .asm"),
    "Fortran 90": (r"!.*", ".f90 .f95 .f03 .f08"),
    "Fortran 77": (r"(?m:^[cC*].*)|!.*", ".f .for .f77"),
    "Zig": (_SLASHES, ".zig"),
    "Python": (_PYTHON, ".py .pyi"),
    "Cython": (_PYTHON, ".pyx .pxd .pxi"),
    "SWIG": (_SLASHES, ".i .swg .swig"),
    "Java": (_SLASHES, ".java"),
    "Kotlin": (_SLASHES, ".kt"),
    "C#": (_SLASHES, ".cs"),
    "Go": (_SLASHES, ".go"),
    "Rust": (_SLASHES, ".rs"),
    "Swift": (_SLASHES, ".swift"),
    "JavaScript": (_SLASHES, ".js .mjs"),
    "TypeScript": (_SLASHES, ".ts .tsx"),
    "Protocol Buffers": (_SLASHES, ".proto"),
    "Flatbuffers": (_SLASHES, ".fbs"),
    "TableGen": (_SLASHES, ".td"),
    "Bourne Shell": (_HASH, ".sh .bash"),
    "Perl": (_HASH, ".pl .pm"),
    "Ruby": (_HASH, ".rb"),
    "CMake": (_HASH, ".cmake CMakeLists.txt"),
    "make": (_HASH, ".mk .am Makefile makefile GNUmakefile"),
    "Starlark": (_PYTHON, ".bzl .bazel BUILD WORKSPACE"),
    "GN": (_HASH, ".gn .gni"),
    "Dockerfile": (_HASH, "Dockerfile"),
    "YAML": (_HASH, ".yaml .yml"),
    "TOML": (_HASH, ".toml"),
    "JSON": (_NONE, ".json"),
    "XML": (_MARKUP, ".xml"),
    "HTML": (_MARKUP, ".html .htm"),
    "CSS": (_BLOCK, ".css"),
    "Markdown": (_MARKUP, ".md"),
    "reStructuredText": (_NONE, ".rst"),
}
_BY_NAME = {name: language for language, (_, names) in _LANGUAGES.items() for name in names.split()}
_INTERPRETERS = {b"sh": "Bourne Shell", b"bash": "Bourne Shell", b"python": "Python", b"perl": "Perl", b"ruby": "Ruby"}
_SHEBANG = re.compile(rb"#! ?\S*/(?:env +)?([a-z]+)")
_MARKS = bytes(byte if byte == ord("\n") else ord("x") for byte in range(256))
_SPACE = b" \t\r\f\v"


def language_of(path: str) -> str:
    """A file's language by its name; empty when that does not tell."""
    return _BY_NAME.get(path.rpartition("/")[2]) or _BY_NAME.get(code_suffix(path), "")


def script_language(text: bytes) -> str:
    """A script's language by its `#!` line; empty when there is none that is known."""
    match = _SHEBANG.match(text)
    return _INTERPRETERS.get(match[1], "") if match else ""


def count_lines(text: bytes, language: str) -> tuple[int, int, int]:
    """Lines of code, of comment and blank. A line with both code and a comment is code."""
    lines = text.count(b"\n") + (not text.endswith(b"\n")) if text else 0
    written = _written_lines(text)
    comments = _comments(language)
    code = _written_lines(b"".join(filter(None, comments.split(text)))) if comments else written
    return code, written - code, lines - written


def _written_lines(text: bytes) -> int:
    marks = text.translate(_MARKS, _SPACE)
    return marks.count(b"x\n") + marks.endswith(b"x")


@cache
def _comments(language: str) -> re.Pattern[bytes] | None:
    pattern = _LANGUAGES[language][0]
    return re.compile(pattern.encode()) if pattern else None
