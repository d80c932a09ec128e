"""The third-party libraries and submodules that a tree's build files state, each file read by itself."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from valhalla_audit.link.builds.cmake_syntax import Command, parse
from valhalla_audit.model.dependencies import Dependency
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.source.tree import UnreadableError

MAX_VARIANTS = 32  # of what a script's branches leave in the variables that its downloads use
_MAX_VALUE = 2000

_ADDRESSES = ("URL", "GIT_REPOSITORY", "GITHUB_REPOSITORY")
_VERSIONS = ("VER", "VERSION", "GIT_TAG")
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_SECRETS = re.compile(r"(?<=://)[^/]*@|\?.*")
_SECTION = re.compile(r'\s*\[\s*submodule\s+"(.*)"\s*\]')
_SETTING = re.compile(r'\s*(\w+)\s*=\s*"?(.*?)"?\s*')

Variables = Mapping[str, str]


def dependencies(snapshot: Snapshot) -> list[Dependency]:
    found: list[Dependency] = []
    for path in snapshot.own_files(".gitmodules", "CMakeLists.txt", "*.cmake"):
        with suppress(UnreadableError):
            text = snapshot.text(path).decode()
            if path.endswith(".gitmodules"):
                found += _submodules(path, text)
            elif any(word in text for word in _ADDRESSES):
                found += _Script(path, parse(text)).found
    return list(dict.fromkeys(found))


def _submodules(path: str, text: str) -> Iterator[Dependency]:
    sections: list[tuple[int, dict[str, str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if section := _SECTION.match(line):
            sections.append((number, {"path": section[1]}))
        elif sections and (setting := _SETTING.fullmatch(line)):
            sections[-1][1][setting[1].lower()] = setting[2]
    for number, given in sections:
        url, name = _SECRETS.sub("", given.get("url", "")), path.removesuffix(".gitmodules") + given["path"]
        yield Dependency(name=name, kind="submodule", version=given.get("branch", ""), url=url, path=path, line=number)


class _Script:
    """Finds the downloads of one CMake script.

    Branches are kept apart, so that each mirror's address stays with its own digest.
    """

    def __init__(self, path: str, commands: Sequence[Command]) -> None:
        self.found: list[Dependency] = []
        self._path = path
        every = list(_flattened(commands))
        self._wanted = {name for each in every if _downloads(each) for name in _references(each)}
        for each in reversed(every):
            if each.name == "set" and each.arguments[:1] and each.arguments[0] in self._wanted:
                self._wanted |= _references(each)
        self._run(commands, [{}])

    def _run(self, commands: Sequence[Command], variants: list[Variables]) -> list[Variables]:
        for command in commands:
            if command.name == "if":
                ends = [each for block in command.blocks for each in self._run(block, variants)]
                variants = _distinct(ends if command.is_total else [*ends, *variants])
            elif command.blocks:
                self._run(command.blocks[0], variants)
            elif command.name == "set" and command.arguments[1:] and command.arguments[0] in self._wanted:
                name, value = command.arguments[:2]
                variants = _distinct([{**each, name: _filled(value, each)} for each in variants])
            elif _downloads(command):
                self.found += (self._dependency(command, each) for each in variants)
        return variants

    def _dependency(self, command: Command, variables: Variables) -> Dependency:
        words = [_filled(each, variables) for each in command.arguments]
        after = dict(zip(reversed(words[:-1]), reversed(words[1:]), strict=True))
        algorithm, _, digest = after.get("URL_HASH", "").partition("=")
        for keyword in filter(after.__contains__, ("URL_MD5", "MD5", "SHA256")):
            algorithm, digest = keyword.removeprefix("URL_"), after[keyword]
        return Dependency(
            name=after.get("NAME", words[0]),
            kind="download" if "URL" in after else "repository",
            version=next((after[each] for each in _VERSIONS if each in after), ""),
            digest=f"{algorithm.lower()}:{digest}" if digest else algorithm,
            url=_SECRETS.sub("", next(after[each] for each in _ADDRESSES if each in after)),
            path=self._path,
            line=command.line,
        )


def _downloads(command: Command) -> bool:
    """Whether a command is `FetchContent_Declare`, `ExternalProject_Add`, or a function that takes their keywords."""
    is_plain = command.name in ("set", "list", "message", "string", "cmake_parse_arguments") or command.blocks
    return not is_plain and any(each in _ADDRESSES for each in command.arguments[1:-1])


def _flattened(commands: Sequence[Command]) -> Iterator[Command]:
    for command in commands:
        yield command
        for block in command.blocks:
            yield from _flattened(block)


def _references(command: Command) -> set[str]:
    return {name for each in command.arguments for name in _REFERENCE.findall(each)}


def _filled(text: str, variables: Variables) -> str:
    return _REFERENCE.sub(lambda found: variables.get(found[1], found[0]), text)[:_MAX_VALUE]


def _distinct(variants: Sequence[Variables]) -> list[Variables]:
    """The variants without repeats.

    Past the limit, one more stands for all the rest. It knows no variable, so its rows show what is left open.
    """
    found = list({tuple(sorted(each.items())): each for each in variants}.values())
    return found if len(found) <= MAX_VARIANTS else [*found[: MAX_VARIANTS - 1], {}]
