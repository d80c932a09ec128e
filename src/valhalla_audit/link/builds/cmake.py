"""Find the targets of a CMake project, by interpreting its scripts abstractly.

No condition is decided: every branch is read, and a variable holds whatever any of them leaves in it.
"""

import posixpath
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.link.builds.cmake_syntax import Command, parse
from valhalla_audit.link.builds.targets import UNKNOWN, Target, definitions, placed
from valhalla_audit.source.selection import folders_above, is_compiled

SCRIPT = "CMakeLists.txt"
MAX_COMMANDS = 300_000  # run for one tree, a long one counting as several; later targets are not known
MAX_DEPTH = 100  # of scripts, functions, branches and loops together
_ORDINARY_LENGTH = 10  # of a command, in arguments
_MAX_ITEMS = 5000  # in one variable
_MAX_TURNS = 200  # of one loop

Items = tuple[str, ...]
Variables = ChainMap[str, Items]

_REFERENCE = re.compile(r"\$(ENV|CACHE)?\{([^${}]*)\}")
_CHOICE = re.compile(r"\$<(?:BUILD_INTERFACE|\$<.*>):([^<>]*)>")
_OBJECTS = re.compile(r"\$<TARGET_OBJECTS:(.*)>")
_MODULES = frozenset({"pybind11_add_module", "nanobind_add_module", "python_add_library", "python3_add_library"})
_LIBRARIES = frozenset({"add_library", "add_executable", "cuda_add_library", "hip_add_library", "cuda_add_executable"})
_FOLDER_DEFINES, _FOLDER_INCLUDES = " defines", " includes"  # no script can name these variables


class _Draft(Struct):
    name: str
    is_module: bool
    path: str
    line: int
    sources: list[str] = []
    flags: list[str] = []
    folders: list[str] = []
    parts: list[str] = []  # object libraries


class _Place(Struct):
    """Where a command runs: its script, its folder and its variables. `outer` has those of the calling scope."""

    path: str
    folder: str
    variables: Variables
    outer: Variables
    depth: int = 0

    def within(self, variables: Variables, path: str = "") -> "_Place":
        return _Place(path or self.path, self.folder, variables, self.outer, self.depth + 1)


def targets(scripts: Sequence[str], read: Callable[[str], str]) -> Iterator[Target]:
    """The targets of the scripts. One that no other adds is a project of its own.

    `read` gives the text of any path, or nothing.
    """
    project = _Project(read)
    for script in sorted(scripts, key=lambda path: (path.count("/"), path)):
        if script not in project.added:
            folder = posixpath.dirname(script)
            roots: dict[str, Items] = dict.fromkeys(("CMAKE_SOURCE_DIR", "PROJECT_SOURCE_DIR"), (f"/{folder}",))
            is_detached = any(posixpath.join(each, SCRIPT) in project.added for each in (*folders_above(script), ""))
            project.add_folder(folder, ChainMap(roots), 0)
            yield from (replace(each, is_detached=is_detached) for each in project.finish())


class _Project:
    def __init__(self, read: Callable[[str], str]) -> None:
        self.added: set[str] = set()
        self._read = read
        self._parsed: dict[str, list[Command]] = {}
        self._functions: dict[str, tuple[str, Command]] = {}
        self._drafts: list[_Draft] = []
        self._variants: dict[str, list[_Draft]] = {}  # what a target's name now means
        self._budget = MAX_COMMANDS

    def finish(self) -> Iterator[Target]:
        drafts, named, self._drafts, self._variants = self._drafts, self._variants, [], {}
        for each in drafts:
            sources = [*each.sources, *(s for name in each.parts for part in named.get(name, ()) for s in part.sources)]
            yield Target(
                each.name if each.is_module and each.name.isidentifier() else "", each.path, each.line,
                tuple(sorted(set(sources))), definitions(each.flags), tuple(sorted(set(each.folders))),
            )  # fmt: skip

    def add_folder(self, folder: str, outer: Variables, depth: int) -> None:
        script = posixpath.join(folder, SCRIPT)
        if script not in self.added:
            self.added.add(script)
            variables = outer.new_child({"CMAKE_CURRENT_SOURCE_DIR": (f"/{folder}",)})
            self._script(script, _Place(script, folder, variables, outer, depth))

    def _script(self, path: str, place: _Place) -> None:
        if path not in self._parsed:
            self._parsed[path] = parse(self._read(path))
        before = place.variables.get("CMAKE_CURRENT_LIST_DIR", ())
        place.variables["CMAKE_CURRENT_LIST_DIR"] = (f"/{posixpath.dirname(path)}",)
        self._block(self._parsed[path], place.within(place.variables, path))
        place.variables["CMAKE_CURRENT_LIST_DIR"] = before

    def _block(self, commands: Sequence[Command], place: _Place) -> bool:
        """Run a block of commands. Returns whether control may come out at the end."""
        for command in commands if place.depth <= MAX_DEPTH else ():
            self._budget -= 1
            if command.name == "return" or self._budget < 0:
                return False
            if command.name == "if":
                self._branches(command, place)
            elif command.name in ("function", "macro") and command.arguments and command.blocks:
                self._functions[command.arguments[0].lower()] = place.path, command
            elif command.name not in ("message", "install", "while"):
                given = [item for each in command.arguments for item in _expanded(each, place.variables)]
                self._budget -= len(given) // _ORDINARY_LENGTH
                self._command(command, given, place) if given else self._call(command, given, place)
        return True

    def _branches(self, command: Command, place: _Place) -> None:
        variables, ends = place.variables, list[Variables]()
        for block in command.blocks:
            if self._block(block, place.within(own := variables.new_child())):
                ends.append(own)
        changed = dict.fromkeys(name for end in ends for name in end.maps[0])
        for name in changed:
            values = (item for end in (*ends, *[variables][command.is_total :]) for item in end.get(name, ()))
            variables[name] = tuple(dict.fromkeys(values))[:_MAX_ITEMS]

    def _command(self, command: Command, given: list[str], place: _Place) -> None:
        name, variables, (first, *rest) = command.name, place.variables, given
        if name in self._functions and name not in _MODULES:
            self._call(command, given, place)
        elif name == "foreach":
            for item in _turns(rest, variables)[:_MAX_TURNS] if command.blocks else ():
                variables[first] = (item,)
                self._block(command.blocks[0], place.within(variables))
        elif name == "include":
            folders = [place.folder, *placed(variables.get("CMAKE_MODULE_PATH", ()), [place.folder])]
            for path in placed([first if "." in first else f"{first}.cmake"], folders):
                self._script(path, place)
        elif name == "add_subdirectory":
            for folder in placed([first], [place.folder]):
                self.add_folder(folder, variables, place.depth + 1)
        elif name in _MODULES or name in _LIBRARIES:
            self._declare(command, first, rest, place)
        elif "target" in name:
            for draft in self._variants.get(first, ()):
                _amend(draft, name, rest, place)
        else:
            _assign(name, first, rest, place)

    def _call(self, command: Command, given: list[str], place: _Place) -> None:
        if command.name not in self._functions:
            return
        path, function = self._functions[command.name]
        names = function.arguments[1:]
        bound: dict[str, Items] = {name: (item,) for name, item in zip(names, given, strict=False)}
        bound |= {"ARGV": tuple(given), "ARGN": tuple(given[len(names) :])}
        bound |= {f"ARGV{number}": (item,) for number, item in enumerate(given[:10])}
        inner = place.within(place.variables.new_child(dict(bound)), path)
        inner.outer = place.variables if function.name == "function" else place.outer
        self._block(function.blocks[0], inner)
        if function.name == "macro":
            place.variables.update({key: value for key, value in inner.variables.maps[0].items() if key not in bound})

    def _declare(self, command: Command, name: str, rest: list[str], place: _Place) -> None:
        if not {"ALIAS", "IMPORTED"} & set(rest):
            is_module = command.name in _MODULES or "MODULE" in rest
            flags, folders = (list(place.variables.get(each, ())) for each in (_FOLDER_DEFINES, _FOLDER_INCLUDES))
            draft = _Draft(name, is_module, place.path, command.line, [], flags, folders)
            _amend(draft, "target_sources", rest, place)
            self._drafts.append(draft)
            # Each branch of an `if` may declare it. One that was given its settings since belongs to another build.
            self._variants[name] = [*(each for each in self._variants.get(name, ()) if each.flags == flags), draft]


def _amend(draft: _Draft, command: str, given: list[str], place: _Place) -> None:
    if command == "target_sources":
        draft.parts += [found[1] for each in given if (found := _OBJECTS.fullmatch(each))]
        draft.sources += placed([each for each in given if is_compiled(each) or "*" in each], [place.folder])
    elif command in ("target_compile_definitions", "target_compile_options"):
        draft.flags += [each for each in given if command.endswith("definitions") or each.startswith("-D")]
    elif command == "target_include_directories":
        draft.folders += placed([each for each in given if not each.isupper()], [place.folder])
    elif command == "set_target_properties" and "OUTPUT_NAME" in given[:-1]:
        draft.name = given[given.index("OUTPUT_NAME") + 1]


def _assign(command: str, first: str, rest: list[str], place: _Place) -> None:
    variables = place.variables

    def extend(name: str, items: Sequence[str], to: Variables = variables) -> None:
        to[name] = tuple(dict.fromkeys((*to.get(name, ()), *items)))[:_MAX_ITEMS]

    match command, first, rest:
        case "set", _, [*items, "PARENT_SCOPE"]:
            extend(first, items, place.outer)
        case "set" | "unset", _, items:
            variables[first] = tuple(items[: items.index("CACHE")] if "CACHE" in items else items)[:_MAX_ITEMS]
        case "project", _, _:
            variables["PROJECT_NAME"] = (first,)
            variables["PROJECT_SOURCE_DIR"] = variables[f"{first}_SOURCE_DIR"] = (f"/{place.folder}",)
        case "list", "APPEND" | "PREPEND" | "INSERT", [name, *items]:
            extend(name, items)
        case "list", "TRANSFORM", [name, "PREPEND", start]:
            variables[name] = tuple(start + each for each in variables.get(name, ()))
        case "file", "GLOB" | "GLOB_RECURSE", [name, *items]:
            deep = (posixpath.join(folder, "**", last) for folder, last in map(posixpath.split, items))
            patterns = [each for each in (items if first == "GLOB" else deep) if "." in each.rpartition("/")[2]]
            variables[name] = tuple(f"/{each}" for each in placed(patterns, [place.folder]))
        case "aux_source_directory", _, [name]:
            extend(name, [f"/{each}" for each in placed([f"{first}/*.c*"], [place.folder])])
        case "get_filename_component", _, [path, "DIRECTORY" | "PATH" | "ABSOLUTE" | "REALPATH" as part, *_]:
            variables[first] = (path if part in ("ABSOLUTE", "REALPATH") else posixpath.dirname(path),)
        case "include_directories", _, _:
            extend(_FOLDER_INCLUDES, placed([each for each in (first, *rest) if not each.isupper()], [place.folder]))
        case "add_definitions" | "add_compile_definitions", _, _:
            extend(_FOLDER_DEFINES, [first, *rest])
        case "cmake_parse_arguments", "PARSE_ARGV", [skipped, prefix, *keywords] if skipped.isdecimal():
            _parse_arguments(prefix, keywords, variables.get("ARGV", ())[int(skipped[:4]) :], variables)
        case "cmake_parse_arguments", _, _:
            given = variables.get("ARGN", ())
            _parse_arguments(first, rest[: len(rest) - len(given)], given, variables)


def _parse_arguments(prefix: str, keywords: Sequence[str], given: Items, variables: Variables) -> None:
    found: dict[str, list[str]] = {each: [] for each in (*keywords, "UNPARSED_ARGUMENTS")}
    current = found["UNPARSED_ARGUMENTS"]
    for item in given:
        if item in found:
            current = found[item]
        else:
            current.append(item)
    variables.update({f"{prefix}_{keyword}": tuple(items) for keyword, items in found.items()})


def _turns(given: list[str], variables: Variables) -> list[str]:
    if given[:2] == ["IN", "LISTS"]:
        return [item for name in given[2:] for item in variables.get(name, ())]
    return [UNKNOWN] if given[:1] == ["RANGE"] else given[2 * (given[:2] == ["IN", "ITEMS"]) :]


def _expanded(argument: str, variables: Variables, depth: int = 0) -> list[str]:
    """Substitute variables in an argument. A list gives an argument for each item, with the text round it."""
    if "$" not in argument:
        return [each for each in argument.split(";") if each]
    pieces = _REFERENCE.split(argument)
    if len(pieces) == 1 or depth > 3:
        return _expanded(found[1], variables, 4) if (found := _CHOICE.fullmatch(argument)) else [argument]
    choices: list[Sequence[str]] = [[pieces[0]]]
    for outside, name, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        values = (UNKNOWN,) if outside else variables.get(name, (UNKNOWN,))
        choices += [values or [""], [after]]
    texts = ("".join(each) for each in islice(product(*choices), _MAX_ITEMS))
    items = (item for text in texts if len(text) < 4096 for item in _expanded(text, variables, depth + 1))
    return list(islice(items, _MAX_ITEMS))
