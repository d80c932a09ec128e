"""A source tree with its plan, and the stages that read it. Each is imported and built when first asked for."""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from valhalla_audit.index.index import Index, Progress
from valhalla_audit.link.builds.vendored import compiled_vendored
from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.links import link_base
from valhalla_audit.pipeline.mounts import mounted_folders
from valhalla_audit.source.selection import FileSelection
from valhalla_audit.source.snapshot import Snapshot, Tree, open_tree
from valhalla_audit.templates.plan import Plan, Request, make_plan

if TYPE_CHECKING:
    from valhalla_audit.checks.inspection import Inspection
    from valhalla_audit.checks.runner import Checked
    from valhalla_audit.flow.ownership.verdicts import Judgement
    from valhalla_audit.flow.survey import Survey
    from valhalla_audit.graph.graph import Graph
    from valhalla_audit.link.linker import Linker

T = TypeVar("T")

# Calls from Python to Python use no C stack, and a long chain of `.def` calls nests as deep as it is long.
_RECURSION_LIMIT = 120_000
# What an analysis builds stays alive to the end, so frequent collections would only walk it again and again.
_COLLECT_AFTER = 200_000
_MACRO = re.compile(r"[A-Za-z_]\w*")


class Project:
    def __init__(self, tree: Tree, plan: Plan, reread: bool, progress: Progress | None, closing: ExitStack) -> None:
        self.plan = plan
        self.mounts: dict[str, Project] = {}  # the other trees that it calls into, in order
        self.folders: dict[str, Path] = {}  # theirs, as they were named
        self.may_be_empty = False  # the base of a change need have no code yet
        self.tree = tree
        self._reread = reread
        self._progress = progress
        self._closing = closing

    @cached_property
    def snapshot(self) -> Snapshot:
        settings = self.plan.settings
        snapshot = Snapshot(self.tree, settings.include, settings.exclude, reread=self._reread)
        self._closing.callback(snapshot.close)
        snapshot.follow(compiled_vendored(snapshot, self.plan, trusting=not self._reread))
        if not snapshot.files and not self.may_be_empty:
            hint = "".join(f"{row.path} and others like it are skipped: {row.reason}" for row in snapshot.skipped[:1])
            raise InputError(f"no Python, C, C++ or CUDA source files in {self.tree.root}", hint)
        return snapshot

    @cached_property
    def index(self) -> Index:
        index = Index(self.snapshot, self.plan, self._progress, trusting=not self._reread)
        self._closing.callback(index.close)
        return index

    def remember(self, name: str, kind: type[T], compute: Callable[[Project], T]) -> T:
        """A value that is worked out again only when something that it read has changed."""
        _ = self.linker  # its tables are among the things that the value may have read
        return self.index.remember(name, kind, lambda: compute(self))

    @cached_property
    def linker(self) -> Linker:
        from valhalla_audit.link.linker import Linker

        return Linker(self.index, self.plan)

    @cached_property
    def graph(self) -> Graph:
        from valhalla_audit.graph.graph import Graph

        if not self.mounts:
            return Graph(self.linker)
        from valhalla_audit.graph.joined import JoinedGraph

        return JoinedGraph(Graph(self.linker), {name: each.graph for name, each in self.mounts.items()})

    @cached_property
    def surveyed(self) -> Survey:
        from valhalla_audit.flow.survey import survey

        return survey(self.linker.cpp, self.plan)

    @property
    def allocations(self) -> list[Judgement]:
        return self.surveyed.judgements

    @cached_property
    def inspection(self) -> Inspection:
        from valhalla_audit.checks.inspection import Inspection

        return Inspection(self.linker)

    @cached_property
    def checked(self) -> Checked:
        from valhalla_audit.checks.runner import check_rules

        checked, followed = check_rules(self.inspection), self.snapshot.followed
        findings = [each for each in checked.findings if each.verdict != "violated" or each.path not in followed]
        return structs.replace(checked, findings=findings, casts=[c for c in checked.casts if c.path not in followed])


def plan_for(tree: Tree, request: Request) -> Plan:
    """The plan that a tree's own templates and settings give, with the user's options."""
    defined = [define.partition("=")[0] for define in request.defines]
    for name in (*defined, *request.undefines):
        if not _MACRO.fullmatch(name):
            raise InputError(f"'{name}' is not the name of a macro", "write -D NAME, -D NAME=VALUE or -U NAME")
        if name in defined and name in request.undefines:
            raise InputError(f"{name} is given to both -D and -U")
    selection = FileSelection(tree.paths, (), ())
    plan = make_plan(request, [path for path in tree.paths if not selection.reason_to_skip(path)], tree.raw)
    return structs.replace(plan, link_base=plan.link_base or link_base(tree.remote))


@contextmanager
def open_project(
    source: Path,
    request: Request | None = None,
    rev: str | None = None,
    *,
    plan: Plan | None = None,
    reread: bool = False,
    progress: Progress | None = None,
    mounts: Sequence[Path] | None = None,
    tree: Tree | None = None,
) -> Iterator[Project]:
    """With `plan`, exactly that plan is used. With `reread`, the cache supplies only facts, by content.

    Unless `mounts` is None, those folders are mounted, after any that the settings state. A `tree` is read in place
    of the source.
    """
    with ExitStack() as closing:
        closing.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        closing.callback(gc.set_threshold, *gc.get_threshold())
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        gc.set_threshold(_COLLECT_AFTER, 50, 100)
        tree = tree or open_tree(source, rev)
        closing.callback(tree.close)
        project = Project(tree, plan or plan_for(tree, request or Request()), reread, progress, closing)
        project.folders = {} if mounts is None else mounted_folders(tree, project.plan.settings.mounts, mounts)
        shared = Request(defines=project.plan.defines, undefines=project.plan.undefines)
        for name, folder in project.folders.items():
            project.mounts[name] = closing.enter_context(open_project(folder, shared, progress=progress))
            _ = project.mounts[name].snapshot  # a folder with no code is refused now
        yield project
