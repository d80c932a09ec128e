"""Runs valgrind's memcheck, and reads its XML."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from valhalla_audit.locate.binary import CodePlace
from valhalla_audit.locate.demangled import plain_name
from valhalla_audit.model.encoding import to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.replay.debugger import check_runnable, ending

SIZE_LIMIT = 256 * 2**20

_OPTIONS = (
    "--command-line-only=yes",  # else a .valgrindrc in the checkout is obeyed
    "--vgdb=no",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    "--undef-value-errors=no",
    "--num-callers=50",
    "--keep-debuginfo=yes",
    "--trace-children=yes",
    "--child-silent-after-fork=yes",
    "--quiet",
    "--xml=yes",
)
_STDERR = 2


class Loss(NamedTuple):
    """Blocks that were allocated on one stack and definitely lost; `size` includes what only they pointed to."""

    size: int
    blocks: int
    frames: list[CodePlace]


class Log(NamedTuple):
    """What valgrind wrote of one process. `incomplete` says why it cannot show that nothing was lost."""

    xml: bytes
    losses: list[Loss]
    other_errors: Counter[str]
    incomplete: str
    child: bool = False


def run_memcheck(command: Sequence[str]) -> list[Log]:
    """The log of the command, then those of the programs that it started."""
    check_runnable("valgrind", command)
    # Python's own allocator would keep stale pointers to lost blocks, and hide them.
    environment = {"PYTHONMALLOC": "malloc"} | os.environ | {"DEBUGINFOD_URLS": ""}
    sys.stderr.flush()
    with tempfile.TemporaryDirectory() as folder:
        destination = f"--xml-file={folder.replace('%', '%%')}/%p.xml"
        with subprocess.Popen(
            ["valgrind", *_OPTIONS, destination, "--", *command], env=environment, stdout=_STDERR
        ) as run:
            status = run.wait()
        logs = {int(file.stem): _parse(file.read_bytes()) for file in Path(folder).iterdir()}
    main = logs.pop(run.pid, None) or Log(b"", [], Counter(), "valgrind wrote no log")
    if status:
        main = main._replace(incomplete=f"the command {ending(status)}")
    return [main, *(log._replace(child=True) for _, log in sorted(logs.items()) if log)]


def read_log(file: Path) -> Log:
    try:
        if not file.is_file() or file.stat().st_size > SIZE_LIMIT:
            raise InputError(f"{file} is not a file of at most {SIZE_LIMIT >> 20} MiB")
        log = _parse(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    if log is None:
        raise InputError(f"{file} is not the XML of valgrind's memcheck", "write one with --xml=yes --xml-file=FILE")
    return log


def _parse(xml: bytes) -> Log | None:
    losses, other_errors = [], Counter[str]()
    memcheck = closed = False
    incomplete = ""
    try:
        for element in _elements(xml):
            kind = element.findtext("kind", "")
            if element.tag == "protocoltool":
                memcheck = element.text == "memcheck"
            elif element.tag == "error" and kind == "Leak_DefinitelyLost":
                size, blocks = (int(element.findtext(f"xwhat/{name}", "")) for name in ("leakedbytes", "leakedblocks"))
                losses.append(Loss(size, blocks, [_place(frame) for frame in element.iterfind("stack/frame")]))
            elif element.tag == "error" and not kind.startswith("Leak_"):
                other_errors[kind] += 1
            elif element.tag == "fatal_signal":
                incomplete = f"the run was killed by {element.findtext('signame', 'a signal')}"
            elif element.tag == "vargv" and (option := _hiding_option(element)):
                incomplete = f"valgrind ran with {option}, which hides lost blocks"
            elif element.tag == "valgrindoutput":
                # Leaks are written after the FINISHED status, so only the end of the document proves anything.
                closed = element.find("status[state='FINISHED']") is not None
    except (ParseError, ValueError):
        closed = False
    incomplete = incomplete or ("" if closed else "the log breaks off, as when a run is killed")
    return Log(xml, losses, other_errors, incomplete) if memcheck else None


def _elements(xml: bytes) -> Iterator[Element]:
    """Each element as it closes, up to the point where a broken log ends."""
    text = to_text(xml).lstrip()
    if b"<!DOCTYPE" in text:  # valgrind writes none, and its entities can expand without bound
        return
    parser: Any = XMLPullParser()
    parser.feed(text)
    for _, element in parser.read_events():
        yield element


def _hiding_option(arguments: Element) -> str:
    for option in (argument.text or "" for argument in arguments.iterfind("arg")):
        name, _, value = option.partition("=")
        if name == "--show-leak-kinds" and {"all", "definite"}.isdisjoint(value.split(",")):
            return option
    return ""


def _place(frame: Element) -> CodePlace:
    path = "/".join(filter(None, (frame.findtext("dir"), frame.findtext("file"))))
    return CodePlace(plain_name(frame.findtext("fn", "")), path, int(frame.findtext("line", "0")))
