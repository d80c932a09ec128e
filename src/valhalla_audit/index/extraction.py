"""Extract many files on all cores, and survive a worker that dies."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module

import msgspec

from valhalla_audit.facts.cpp.schema import CppFacts
from valhalla_audit.model.coverage import Gap
from valhalla_audit.source.selection import code_suffix, is_c, is_cython, is_swig, kind_of, suffix_of, written_from
from valhalla_audit.source.snapshot import Snapshot

MAX_SECONDS = 20  # of processor time for one file, and as much again for each MiB of it

_BATCH_FILES = 48
_BYTES_A_WORKER = 64 * 2**10  # of source; less is read sooner than a further process starts
_FILES_A_WORKER = 20
_WORDS_ONLY = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else ord(" ") for byte in range(256))


class FileSummary(msgspec.Struct, array_like=True, gc=False):
    """The part of a file's facts that every run reads."""

    keys: list[str] = []
    gaps: list[Gap] = []
    includes: list[str] = []  # each after the `<` or `"` that opens it


class Extracted(msgspec.Struct):
    """One file's encoded results. `facts` is empty when the file could not be read at all."""

    path: str
    summary: bytes
    words: bytes = b""
    facts: bytes = b""


def extract_file(snapshot: Snapshot, path: str, masked: tuple[str, ...]) -> Extracted:
    from valhalla_audit.syntax.lexical import blank_stray_spaces

    try:
        facts, summary, text = _extract(path, snapshot.text(path), masked)
        encoded = msgspec.msgpack.encode(facts)
    except RecursionError:
        return _unread(path, "nested too deeply")
    except MemoryError:
        return _unread(path, "the parser ran out of memory")
    words = b" %s" % b" ".join(set(blank_stray_spaces(text).translate(_WORDS_ONLY).split()))
    return Extracted(path, msgspec.msgpack.encode(summary), words, encoded)


def dialect_of(path: str) -> str:
    """What its name adds to a file's content in deciding its facts."""
    if path.endswith((".py", ".h", ".cc", ".cpp", ".c")):
        return "c" * is_c(path)
    return (
        f"{code_suffix(path)}{suffix_of(path)}"
        if is_cython(path) or is_swig(path) or written_from(path) != path
        else ""
    )


def _extract(path: str, text: bytes, masked: tuple[str, ...]) -> tuple[object, FileSummary, bytes]:
    """The last is text with all the words that the file has, or that it has once a template is written out."""
    from valhalla_audit.facts.cpp import extract as cpp
    from valhalla_audit.facts.cpp import repeats, swig
    from valhalla_audit.facts.python import extract as python

    is_template = written_from(path) != path
    if is_cython(path):
        from valhalla_audit.facts.cython.extract import extract

        module, gaps, code = extract(text, code_suffix(path) == ".pxd", is_template)
        assert module.native
        keys = {*python.keys(module), *cpp.keys(module.native)}
        keys.update(python.INCLUDES + each.rpartition("/")[2] for each in module.includes)
        return module, FileSummary(sorted(keys), gaps, _included(module.native)), b" ".join([text, code])
    if kind_of(path) != "cpp":
        module, gaps = python.extract(text)
        return module, FileSummary(sorted(python.keys(module)), gaps), text
    is_module = False
    if is_swig(path):
        facts, gaps, is_module = swig.extract(text, masked)
    else:
        facts, gaps = (repeats if is_template else cpp).extract(text, masked, is_c(path))
    keys = cpp.keys(facts).union([swig.MODULE] * is_module)
    made = [each.name.encode() for each in facts.declared()] if is_template else []
    return facts, FileSummary(sorted(keys), gaps, _included(facts)), b" ".join([text, *made])


def _included(facts: CppFacts) -> list[str]:
    return [("<" if each.angled else '"') + each.name for each in facts.includes]


def _unread(path: str, reason: str) -> Extracted:
    return Extracted(path, msgspec.msgpack.encode(FileSummary(gaps=[Gap(0, 0, reason)])))


def extract_files(snapshot: Snapshot, paths: Sequence[str], masked: tuple[str, ...]) -> Iterator[list[Extracted]]:
    """Results in batches, in no set order. Even one small file goes to a worker, since only a worker can be stopped."""
    from valhalla_audit.index.capacity import worker_count
    from valhalla_audit.index.workers import forks_by_default, in_workers, may_start_workers

    if not paths or not may_start_workers():
        yield [extract_file(snapshot, path, masked) for path in paths]
        return
    if forks_by_default():  # the parsers are slow to import, so do it once for all the workers
        for language in ("cpp", "python", *["cython"] * any(map(is_cython, paths))):
            import_module(f"valhalla_audit.facts.{language}.extract")
    work = partial(_work, snapshot, masked)
    is_little = len(paths) < _FILES_A_WORKER and sum(len(snapshot.text(path)) for path in paths) < _BYTES_A_WORKER
    workers = 1 if is_little else worker_count()
    size = min(_BATCH_FILES, len(paths) // (2 * workers) + 1)
    batches = [paths[start : start + size] for start in range(0, len(paths), size)]
    suspects: list[Sequence[str]] = []
    for batch, done in in_workers(work, batches, workers):
        if done:
            yield done
        else:
            suspects += ([path] for path in batch)
    # Alone, so that a file is not blamed for the memory that another took.
    for (path,), done in in_workers(work, suspects, 1):
        yield done or [_unread(path, "the parser crashed, or ran out of time or memory")]


def _work(snapshot: Snapshot, masked: tuple[str, ...], paths: Sequence[str]) -> list[Extracted]:
    from valhalla_audit.index.workers import allow

    done = []
    for path in paths:
        allow(MAX_SECONDS * (1 + len(snapshot.text(path)) / 2**20))
        done.append(extract_file(snapshot, path, masked))
    return done
