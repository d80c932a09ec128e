"""Look up a tree's build targets: by source file, by module, or by the macros that they define."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from valhalla_audit.index.derived import StoredTable
from valhalla_audit.index.index import Index
from valhalla_audit.link.builds.targets import Target, matcher
from valhalla_audit.source.selection import folders_above
from valhalla_audit.syntax.directives import Define

T = TypeVar("T")


class Builds:
    """The cached table of targets. `survey` reads the build files, and is called only when the table is not stored."""

    def __init__(self, index: Index, survey: Callable[[], list[Target]]) -> None:
        self._stored = StoredTable(index.derived, "builds", list[Target], survey, _parts)
        self._snapshot = index.snapshot
        self._holding: dict[str, list[Target]] = {}

    def of(self, path: str) -> list[Target]:
        """The targets that compile a file."""
        self._stored.read(f"file {path}")
        self._stored.read("patterns")
        if path not in self._holding:
            patterns = [each for folder in (*folders_above(path), "") for each in self._patterns.get(folder, ())]
            matching = (target for pattern, target in patterns if matcher(pattern).fullmatch(path))
            self._holding[path] = list(dict.fromkeys([*self._named.get(path, ()), *matching]))
        return self._holding[path]

    def modules(self, path: str) -> list[Target]:
        """The extensions that a file is part of. Failing any, the only one that the nearest script above declares."""
        if found := [each for each in self.of(path) if each.module]:
            return found
        modules = [each for each in self._stored.read("modules") if each.module]
        for folder in (*folders_above(path), ""):
            if here := [each for each in modules if each.path.rpartition("/")[0] == folder]:
                return here if len({each.module for each in here}) == 1 else []
        return []

    def of_module(self, module: str) -> list[Target]:
        return [each for each in self._stored.read(f"module {module}") if each.module == module]

    def loaded_by(self, owner: str, method: str) -> list[Target]:
        targets = self._stored.read(f"owner {owner}")
        return [each for each in targets if each.owner == owner and method in each.loaders]

    def is_loader(self, method: str) -> bool:
        self._stored.read("loaders")
        return method in self._loaders

    def is_defined(self, macro: str) -> bool:
        self._stored.read(f"macro {macro}")
        return macro in self._macros

    def define(self, macro: str, path: str) -> Define | None:
        """What the build makes a macro mean in a file. Of the values for several targets, the shortest stands."""
        targets = (self.of(path) or self.modules(path)) if self.is_defined(macro) else []
        values = [(value, each) for each in targets for name, value in each.defines if name == macro]
        if not values:
            return None
        value, target = min(values, key=lambda pair: (len(pair[0]), pair[0]))
        line = self._line_naming(macro, value, target.path) if target.path else 0
        return Define(macro, line, line, None, value, target.path or path)

    def _line_naming(self, macro: str, value: str, script: str) -> int:
        """The line of a script that shows a macro's definition; 0 if none does."""
        lines = enumerate(self._snapshot.text(script).decode().split("\n"), 1)
        return next((number for number, line in lines if macro in line and value in line), 0)

    def folders(self) -> set[str]:
        """The include directories of all targets."""
        self._stored.read("folders")
        return self._folders

    def linked_with(self, caller: str, items: Sequence[T], path_of: Callable[[T], str]) -> list[T]:
        """Narrow rival definitions to those that a caller's file could be linked with.

        If the caller's own targets hold some of the items, those that only other targets hold are dropped.
        """
        own = self.of(caller)
        held = [(item, self.of(path_of(item))) for item in items] if own else []
        if not any(target in own for _, targets in held for target in targets):
            return list(items)
        return [item for item, targets in held if not targets or any(target in own for target in targets)]

    def in_use(self, rivals: Sequence[T], path_of: Callable[[T], str]) -> list[T]:
        """Drop the rivals that lie under a script which the project never adds, provided that it compiles another."""
        compiled = [each for each in rivals if any(not target.is_detached for target in self.of(path_of(each)))]
        scripts = {each.path.rpartition("/")[0]: each.is_detached for each in self._stored.read("scripts")}

        def is_left_over(path: str) -> bool:
            return next((scripts[folder] for folder in folders_above(path) if folder in scripts), False)

        return [each for each in rivals if not compiled or each in compiled or not is_left_over(path_of(each))]

    @cached_property
    def _all(self) -> list[Target]:
        return self._stored.read("")

    @cached_property
    def _named(self) -> dict[str, list[Target]]:
        return _by_file(self._all)

    @cached_property
    def _patterns(self) -> dict[str, list[tuple[str, Target]]]:
        """The targets' wildcard patterns, by the folder in which the first wildcard stands."""
        found = defaultdict(list)
        for target in self._all:
            for pattern in filter(_is_pattern, target.sources):
                found[pattern.replace("?", "*").partition("*")[0].rpartition("/")[0]].append((pattern, target))
        return found

    @cached_property
    def _macros(self) -> set[str]:
        return {name for each in self._all for name, _ in each.defines}

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for each in self._all for folder in each.folders}

    @cached_property
    def _loaders(self) -> set[str]:
        return {name for each in self._all for name in each.loaders}


def _is_pattern(source: str) -> bool:
    return "*" in source or "?" in source


def _by_file(targets: list[Target]) -> dict[str, list[Target]]:
    found = defaultdict(list)
    for target in targets:
        for source in target.sources:
            found[source].append(target)
    return found


def _parts(targets: list[Target]) -> dict[str, object]:
    """The parts of the table that readers depend on.

    A target goes by its script and its rank there, so that a line added to the script changes few parts.
    """
    ranks: dict[str, int] = defaultdict(int)
    heads: dict[Target, object] = {}
    for each in targets:
        ranks[each.path] += 1
        heads[each] = each.path, ranks[each.path], each.module, each.defines, each.is_loaded, each.is_detached
    named = _by_file(targets)
    parts: dict[str, object] = {f"file {path}": [heads[each] for each in found] for path, found in named.items()}
    parts["patterns"] = [(path, [heads[each] for each in found]) for path, found in named.items() if _is_pattern(path)]
    parts["modules"] = [heads[each] for each in targets if each.module]
    parts["scripts"] = [(each.path, each.is_detached) for each in targets]
    parts |= {f"module {each.module}": [t.sources for t in targets if t.module == each.module] for each in targets}
    parts["folders"] = sorted({folder for each in targets for folder in each.folders})
    parts["loaders"] = sorted({name for each in targets for name in each.loaders})
    parts |= {f"macro {name}": True for each in targets for name, _ in each.defines}
    return parts | {
        f"owner {each.owner}": [t for t in targets if t.owner == each.owner] for each in targets if each.owner
    }
