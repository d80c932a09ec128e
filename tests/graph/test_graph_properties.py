"""Seeded checks that the stored graph is the same whichever way it is read, and however it came to be stored."""

import shutil
import sqlite3
from contextlib import closing
from unittest import mock

import pytest
from git_checkout import commit
from random_tree import RandomTree
from support import edges

from valhalla_audit.gate.decision import decide
from valhalla_audit.graph import expanding
from valhalla_audit.index import derived
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.impact import run_impact
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.pipeline.trace import run_trace
from valhalla_audit.source.store import FILE_NAME


def answers(folder):
    with open_project(folder) as project:
        impact = run_impact(project, ["csrc/base.h", "csrc/add.cc"])
    with open_project(folder) as project:
        return run_audit(project), impact, decide(folder, "HEAD")


def cold(folder, cache, monkeypatch):
    """Not even the two sides of one gate share anything."""
    with monkeypatch.context() as patch:
        patch.setenv("VALHALLA_CACHE", str(cache))
        patch.setattr(derived.Derived, "manifest", lambda self, name: (derived._Manifest(), None))
        return answers(folder)


@pytest.mark.parametrize("seed", range(4))
def test_warm_equals_cold_under_edits_additions_renames_and_deletions(tmp_path, monkeypatch, seed):
    tree, folder = RandomTree(seed), tmp_path / "tree"
    commit(tree.write(folder))
    answers(folder)
    for step in range(5):
        tree.edit()
        assert answers(tree.write(folder)) == cold(folder, tmp_path / f"cold-{step}", monkeypatch)


@pytest.mark.parametrize("seed", range(4))
def test_every_forward_edge_is_found_backwards_and_no_other(tmp_path, seed):
    with open_project(RandomTree(seed).write(tmp_path)) as project:
        graph = project.graph
        symbols = {graph.frame(graph.calls, frame).symbol for frame in range(graph.calls.size)}
        names = {symbol.name for symbol in symbols if symbol.role in ("python", "cpp") and "<" not in symbol.name}
        places = {f"{symbol.path}:{symbol.line}" for symbol in symbols if symbol.role in ("glue", "registry")}
        known = [
            name for name in sorted(names | places) if len({f.symbol.name for f in project.linker.frames(name)}) == 1
        ]

        def found(**options):
            chains = (run_trace(project, name, **options).chain for name in known)
            return {
                (*ends, e.path, e.line) for chain in chains for ends, e in edges(chain).items() if e.kind != "overload"
            }

        forward = found()
        assert len(forward) > 10
        assert {edge[:2] for edge in forward} == {edge[:2] for edge in found(callers=True)}


def test_a_trace_is_the_same_with_and_without_a_stored_graph(tmp_path, monkeypatch):
    folder, names = RandomTree(1).write(tmp_path / "tree"), ["pkg.api.first", "pkg.ops.Add", "Run", "Direct"]
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    with open_project(folder) as project:
        before = [run_trace(project, name) for name in names]
        run_audit(project)
    with open_project(folder) as project, mock.patch.object(project.linker.cpp, "expanded", side_effect=AssertionError):
        assert [run_trace(project, name) for name in names] == before


def test_workers_make_the_graph_that_one_process_makes(tmp_path, monkeypatch):
    commit(folder := RandomTree(2).write(tmp_path / "tree"))
    alone = cold(folder, tmp_path / "alone", monkeypatch)
    monkeypatch.setenv("VALHALLA_JOBS", "3")
    monkeypatch.setattr("valhalla_audit.index.index._WORTH_WORKERS", 1)
    monkeypatch.setattr("valhalla_audit.index.workers._UNITS_A_JOB", 1)
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "shared"))
    assert answers(folder) == alone


@pytest.mark.parametrize("share", [2, 3, 7])
def test_a_cache_that_has_lost_any_part_gives_the_same_answers(tmp_path, monkeypatch, share):
    commit(folder := RandomTree(3).write(tmp_path / "tree"))
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    whole = answers(folder)
    with closing(sqlite3.connect(tmp_path / "cache" / FILE_NAME)) as database, database:
        database.execute("DELETE FROM entries WHERE key LIKE 'b%' AND checksum % ? = 0", (share,))
    assert answers(folder) == whole


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("NOTES.md", "New.\n", set()),
        ("csrc/new.cc", '#include "base.h"\nvoid Fresh() { Two(1); }\n', {"Fresh"}),
        ("pkg/new.py", "def fresh(): pass\n", {"pkg.new", "pkg.new.fresh"}),
    ],
)
def test_a_new_file_costs_only_its_own_summaries(tmp_path, monkeypatch, path, text, expected):
    folder = RandomTree(0).write(tmp_path / "tree")
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    with open_project(folder) as project:
        run_audit(project)
    (folder / path).write_text(text)
    moved = shutil.move(folder, tmp_path / "elsewhere")
    spy = mock.Mock(wraps=expanding.summarise)
    with open_project(moved) as project, mock.patch.object(expanding, "summarise", spy):
        run_audit(project)
    assert {call.args[0].symbol.name for call in spy.call_args_list} == expected
