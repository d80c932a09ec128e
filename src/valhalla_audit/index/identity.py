"""Digests of Valhalla's own code, so that the cache never serves what other code worked out."""

import hashlib
import importlib.util
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_SHARED = ("model/condition.py", "model/coverage.py", "model/encoding.py", "index/extraction.py")
_CPP_FACTS = ("schema", "extract", "declarations", "declarators", "spelling", "pasted_names", "repeats", "swig")
_EXTRACTORS = {
    "cpp": (("syntax/*.py", *(f"facts/cpp/{name}.py" for name in _CPP_FACTS)), "tree_sitter_cpp"),
    "python": (("facts/python/*.py", "syntax/lexical.py"), "tree_sitter_python"),
    "cython": (
        ("facts/cython/*.py", "facts/python/*.py", "facts/cpp/schema.py", "syntax/snippet.py"),
        "tree_sitter_cpp",
    ),
}


def _digest(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _own(*patterns: str) -> list[Path]:
    return [file for pattern in patterns for file in sorted(_PACKAGE.glob(pattern))]


def _folder(library: str) -> Path:
    spec = importlib.util.find_spec(library)
    assert spec and spec.origin
    return Path(spec.origin).parent


def _compiled(library: str) -> list[Path]:
    return sorted(file for file in _folder(library).glob("_binding*") if file.suffix != ".pyi")


@cache
def extractor_digest(language: str) -> str:
    patterns, grammar = _EXTRACTORS[language]
    parser = [_folder("Cython") / "Compiler/Parsing.py"] if language == "cython" else []
    return _digest([*_own(*_SHARED, *patterns), *_compiled("tree_sitter"), *_compiled(grammar), *parser])


@cache
def analysis_digest() -> str:
    return _digest(_own("**/*.py")) + "".join(map(extractor_digest, _EXTRACTORS))
