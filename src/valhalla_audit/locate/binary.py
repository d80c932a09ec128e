"""What a built library holds, read with nm and addr2line. Nothing in it is run."""

import os
import re
import subprocess
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

from valhalla_audit.locate.demangled import comparable, plain_name
from valhalla_audit.model.errors import CannotCheckError, InputError

Presence = Literal["present", "absent", "unknown"]

_ELF64_LITTLE = b"\x7fELF\x02\x01"
_FIXED_ADDRESS = b"\x02\x00"  # the ELF type of a program that is always loaded at one place
_FUNCTION_KINDS = "TtWi"
_ROW = re.compile(rf"^([0-9a-f]+) (?:([0-9a-f]+) )?[{_FUNCTION_KINDS}] (.+)$", re.MULTILINE)
_LOCAL_FUNCTION = re.compile(r"^[0-9a-f ]+ t ", re.MULTILINE)
_SOURCE_LINE = re.compile(r"(.+):([1-9]\d*)(?: \(discriminator \d+\))?")
_LAST_WORD = re.compile(r"\w+(?=\W*$)")


class BinarySymbol(Struct, frozen=True, order=True):
    """A function in a library. The debug place is the compiler's own path; it is empty without debug information."""

    library: str
    address: int
    size: int
    name: str
    signature: str
    debug_path: str = ""
    debug_line: int = 0

    def describe(self) -> str:
        place = f" ({self.debug_path}:{self.debug_line})" if self.debug_line else ""
        return f"{self.library} {self.address:#x} {self.signature}{place}"


class CodePlace(Struct, frozen=True):
    """The function that holds an address, and its line. Whatever is not known is empty."""

    name: str = ""
    path: str = ""
    line: int = 0


class Binary:
    """An ELF library or program. When it is `stripped`, only the functions that it exports can be seen."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"no such library: {path}")
        self.path = path.absolute()
        try:
            with path.open("rb") as file:
                header = file.read(18)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        # Told the format, nm does not load its link-time plug-ins, which is most of its work on a small file.
        self._format = ["--target=elf64-little"] if header.startswith(_ELF64_LITTLE) else []
        self.movable = header[16:] != _FIXED_ADDRESS
        listing = self._nm()
        self.stripped = not _LOCAL_FUNCTION.search(listing)  # `strip -x` leaves the table, with only its global names
        rows = _ROW.findall(listing or self._nm("--dynamic"))
        self._rows = sorted({(int(address, 16), int(size or "0", 16), text) for address, size, text in rows})

    @cached_property
    def has_lines(self) -> bool:
        """Whether there is debug information."""
        sample = [address for address, _, _ in self._rows[:: len(self._rows) // 16 + 1]]
        return any(places[0].line for places in self.places(sample).values())

    def describe(self) -> str:
        if self.stripped:
            return "stripped, so only its exported functions can be seen"
        return "has symbols and lines" if self.has_lines else "has symbols, but no debug information"

    def find(self, name: str) -> list[BinarySymbol]:
        """Every overload and instance of the function with that qualified name, or else with that end to its name."""
        name = comparable(name.removeprefix("::"))
        named = self._named({name})
        ends = (row for found, rows in named.items() if found.endswith(f"::{name}") for row in rows)
        return self._symbols(named.get(name) or sorted(ends))

    def find_all(self, names: Iterable[str]) -> dict[str, list[BinarySymbol]]:
        """The symbols of those qualified names that have any."""
        wanted = {name: comparable(name) for name in names}
        named = self._named(set(wanted.values()))
        by_name = defaultdict(list)
        for symbol in self._symbols([row for name in set(wanted.values()) for row in named.get(name, ())]):
            by_name[symbol.name].append(symbol)
        return {name: sorted(by_name[plain]) for name, plain in wanted.items() if plain in by_name}

    def defines(self, names: Iterable[str]) -> set[str]:
        """Those of the qualified names that have a symbol. Unlike `find_all`, it can read a static archive."""
        wanted = {name: comparable(name) for name in names}
        named = self._named(set(wanted.values()))
        return {name for name, plain in wanted.items() if plain in named}

    def places(self, addresses: Iterable[int]) -> dict[int, list[CodePlace]]:
        """What each address is in: the innermost inlined function first, the one with a symbol last."""
        wanted = sorted(set(addresses))
        if not wanted:
            return {}
        flags = ("--addresses", "--functions", "--inlines", "--demangle", "-e")
        answer = self._run("addr2line", *flags, feed="".join(f"{address:#x}\n" for address in wanted))
        found = {}
        for address, block in zip(wanted, re.split(r"(?m)^0x[0-9a-f]+\n", answer)[1:], strict=True):
            lines = block.split("\n")[:-1]
            sources = zip(lines[::2], map(_SOURCE_LINE.fullmatch, lines[1::2]), strict=True)
            places = [CodePlace(plain_name(name), at[1], int(at[2])) for name, at in sources if at] or [CodePlace()]
            # With no line, addr2line names whichever symbol comes before; with one, it drops a static function's scope.
            outermost = places.pop()
            found[address] = [
                *places,
                CodePlace(self.name_at(address) or outermost.name, outermost.path, outermost.line),
            ]
        return found

    def name_at(self, address: int) -> str:
        """The function whose symbol covers an address; empty when none does."""
        if index := bisect_right(self._rows, address, key=lambda row: row[0]):
            start, size, signature = self._rows[index - 1]
            if address < start + max(size, 1):
                return plain_name(signature)
        return ""

    def _named(self, names: set[str]) -> dict[str, list[tuple[int, int, str]]]:
        """Rows by plain name. Only those that mention a wanted word are parsed, since parsing is slow."""
        words = {word[0] for name in names if (word := _LAST_WORD.search(name))}
        named = defaultdict(list)
        for row in self._rows:
            # A `.cold` part is the middle of a function, not a way into it.
            if not words.isdisjoint(re.findall(r"\w+", row[2])) and ".cold" not in row[2]:
                named[plain_name(row[2])].append(row)
        return named

    def _symbols(self, rows: list[tuple[int, int, str]]) -> list[BinarySymbol]:
        places = self.places(address for address, _, _ in rows)
        return [
            BinarySymbol(self.path.name, address, size, plain_name(text), text, place.path, place.line)
            for address, size, text in rows
            for place in places[address][-1:]
        ]

    def _nm(self, *flags: str) -> str:
        return self._run("nm", "--defined-only", "--demangle", "--print-size", "--no-sort", *self._format, *flags)

    def _run(self, program: str, *flags: str, feed: str = "") -> str:
        environment = os.environ | {"LC_ALL": "C", "DEBUGINFOD_URLS": ""}
        try:
            done = subprocess.run(
                [program, *flags, self.path], input=feed.encode(), capture_output=True, env=environment, check=False
            )
        except FileNotFoundError:
            raise CannotCheckError(f"{program} is needed to read {self.path.name}", "install binutils") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition(": ")[2]
            raise InputError(f"{program} cannot read {self.path}: {cause}", "give a shared library or a program")
        return done.stdout.decode(errors="replace")


def is_same_file(debug_path: str, path: str) -> bool:
    """Whether the compiler's path for a file can be that path of the source, wherever it was built."""
    built = "/" + os.path.normpath(debug_path).replace(os.sep, "/").lstrip("./")
    path = path.removeprefix("@")  # a mounted tree's path starts with the name of its folder
    return built.endswith(f"/{path}") or f"/{path}".endswith(built)


def presence(found: list[BinarySymbol], binaries: Iterable[Binary]) -> Presence:
    """Whether a build has a function. It is unknown if a library is stripped, which hides what it does not export."""
    if found:
        return "present"
    return "unknown" if any(binary.stripped for binary in binaries) else "absent"
