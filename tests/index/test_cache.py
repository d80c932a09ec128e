import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from git_checkout import write

from valhalla_audit.index import extraction
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline import beside, trace
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.source.store import FILE_NAME, LIMIT_VARIABLE, Store

FILES = {f"f{n}.cc": f"void F{n}() {{}}\n" for n in range(60)}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "tree", FILES)
    return tmp_path / "cache"


def read(folder):
    extracted = []
    with open_project(folder, progress=lambda stage, done, total: extracted.append(total)) as project:
        index = project.index
        names = {path: [each.name for each in index.cpp(path).functions] for path in project.snapshot.files}
        return names, max(extracted, default=0), index.coverage(), index.store.trouble


EXPECTED = {path: [path.removesuffix(".cc").upper()] for path in FILES}


def test_only_new_content_is_extracted_in_any_checkout(cache, tmp_path):
    assert read(tmp_path / "tree")[:2] == (EXPECTED, 60)
    write(tmp_path / "other", FILES | {"f0.cc": "void F0() { }\n"})
    assert read(tmp_path / "other")[:2] == (EXPECTED, 1)


@pytest.mark.parametrize("damage", ["garbage", "cut", "wrong bytes", "dropped facts"])
def test_a_damaged_cache_changes_nothing(cache, tmp_path, damage):
    read(tmp_path / "tree")
    file = cache / FILE_NAME
    if damage in ("garbage", "cut"):
        file.write_bytes(b"x" * 9000 if damage == "garbage" else file.read_bytes()[:9000])
    else:
        database = sqlite3.connect(file)
        statement = "DELETE FROM entries" if damage == "dropped facts" else "UPDATE entries SET data = x'90'"
        database.execute(f"{statement} WHERE key LIKE 'f%'")
        database.commit()
        database.close()
    assert read(tmp_path / "tree")[0] == EXPECTED


def test_a_cache_that_cannot_be_written_is_said_so(cache, tmp_path):
    cache.write_text("a file in the folder's place")
    names, _, _, trouble = read(tmp_path / "tree")
    assert names == EXPECTED
    assert trouble


def test_a_full_disk_keeps_entries_in_memory(cache):
    store = Store(cache)
    store._database.execute("PRAGMA max_page_count = 8")
    store.put_many({"big": bytes(100_000)})
    assert (store.get("big"), "full" in store.trouble) == (bytes(100_000), True)


def test_two_writers_at_once(cache):
    def fill(name):
        store = Store(cache)
        for n in range(100):
            store.put_many({f"{name}{n}": b"x"})
        store.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, "ab"))
    assert len(Store(cache).get_many([f"{name}{n}" for name in "ab" for n in range(100)])) == 200


def test_the_cache_keeps_to_its_limit(cache, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1")
    store = Store(cache)
    store.put_many({str(n): bytes(100_000) for n in range(30)})
    store.close()
    assert (cache / FILE_NAME).stat().st_size <= 2**20
    assert Store(cache).get("29")
    monkeypatch.setenv(LIMIT_VARIABLE, "lots")
    with pytest.raises(InputError, match="megabytes"):
        Store(cache)


def test_a_file_that_kills_its_worker_becomes_a_gap(cache, tmp_path, monkeypatch):
    real = extraction.extract_file

    def deadly(snapshot, path, masked):
        if path == "f33.cc":
            os.kill(os.getpid(), signal.SIGKILL)
        return real(snapshot, path, masked)

    monkeypatch.setattr(extraction, "extract_file", deadly)
    names, _, coverage, _ = read(tmp_path / "tree")
    assert names == EXPECTED | {"f33.cc": []}
    assert [(row.path, row.status) for row in coverage if row.status != "parsed"] == [("f33.cc", "skipped")]
    monkeypatch.setattr(extraction, "extract_file", real)
    assert read(tmp_path / "tree")[:2] == (EXPECTED, 1)


CALLS = {
    "api.h": "void Far();\n",
    "main.cc": '#include "api.h"\nvoid Main() { Far(); }\n',
    "near.cc": '#include "api.h"\nvoid Near() {}\n',
    "aside.cc": "void Aside() {}\n",
}


def reached(folder):
    """The names in a trace, and whether it had to be worked out."""
    with open_project(folder) as project, mock.patch.object(trace, "answer", wraps=trace.answer) as answer:
        return [node.name for node in trace.run_trace(project, "Main").chain.nodes], answer.called


@pytest.mark.parametrize(
    ("change", "names", "is_computed"),
    [
        ({}, ["Main"], False),
        ({"aside.cc": "void Aside() { Other(); }\n"}, ["Main"], False),
        ({"aside.cc": "void Far() {}\n"}, ["Main", "Far"], True),
        ({"new.cc": "void Far() {}\n"}, ["Main", "Far"], True),
        ({"api.h": "inline void Far() {}\n"}, ["Main", "Far"], True),
        ({"main.cc": "void Aside();\nvoid Main() { Aside(); }\n"}, ["Main", "Aside"], True),
    ],
)
def test_a_trace_is_remembered_until_something_that_it_rests_on_changes(cache, tmp_path, change, names, is_computed):
    write(tmp_path / "calls", CALLS)
    assert reached(tmp_path / "calls") == (["Main"], True)
    write(tmp_path / "calls", change)
    assert reached(tmp_path / "calls") == (names, is_computed)


def test_a_build_script_that_was_read_counts_too(cache, tmp_path):
    for name in ("one", "two"):
        source = 'void F();\nPYBIND11_MODULE(NAME, m) { m.def("f", &F); }\n'
        write(tmp_path / "built", {"a.cpp": source, "CMakeLists.txt": f"pybind11_add_module({name} a.cpp)\n"})
        with open_project(tmp_path / "built") as project:
            assert [row.python_name for row in project.linker.bindings()] == [f"{name}.f"]


def test_work_is_done_here_when_no_process_can_be_started(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(beside, "_WORTH_A_PROCESS", 0)
    monkeypatch.setenv("VALHALLA_JOBS", "2")
    with open_project(tmp_path / "tree") as project:
        project.index.extract()
        monkeypatch.setattr(os, "fork", mock.Mock(side_effect=BlockingIOError))
        job = beside.Job(lambda: project.index.cpp("f1.cc").functions[0].name)
        beside.side_by_side(project.index, job)
        assert job.result == "F1"


@pytest.mark.parametrize("dies", [False, True])
def test_work_done_beside_is_never_lost(cache, tmp_path, monkeypatch, dies):
    monkeypatch.setattr(beside, "_WORTH_A_PROCESS", 0)
    parent = os.getpid()

    def work():
        if dies and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return project.index.cpp("f1.cc").functions[0].name

    jobs = [beside.Job(work), beside.Job(os.getpid), beside.Job(work)]
    with open_project(tmp_path / "tree") as project:
        beside.side_by_side(project.index, *jobs)
        assert project.index.cpp("f2.cc").functions[0].name == "F2"
        assert [job.result for job in jobs[::2]] == ["F1", "F1"]
