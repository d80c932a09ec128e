import sqlite3

import pytest
from git_checkout import write

from valhalla_audit.pipeline.project import open_project
from valhalla_audit.source.store import FILE_NAME

FILES = {f"f{n:03}.cc": f"void F{n}() {{ Shared{n % 2}(); }}\n" for n in range(200)} | {
    "broken.cc": "void Broken() {\n"
}
EDITS = {"f000.cc": "void New() { Shared1(); }\n", "copy.cc": FILES["f002.cc"], "f004.cc": "int ((;\n"}


def answers(folder):
    with open_project(folder) as project:
        index = project.index
        return (
            [index.mentioning(word) for word in ("Shared0", "Shared1", "F0", "New", "absent")],
            [index.defining(key) for key in ("F0", "F2", "New")],
            index.all_keys("F"),
            index.words,
            index.coverage(),
        )


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "first", FILES)
    answers(tmp_path / "first")
    return tmp_path / "cache" / FILE_NAME


def run(cache, statement):
    database = sqlite3.connect(cache)
    with database:
        rows = database.execute(statement).fetchall()
    database.close()
    return rows


SHARDS = "FROM entries WHERE key LIKE 'p%'"


def test_another_checkout_puts_its_edits_on_top_of_the_stored_tables(cache, tmp_path, monkeypatch):
    stored = run(cache, f"SELECT key {SHARDS}")
    write(tmp_path / "second", FILES | EDITS)
    found = answers(tmp_path / "second")
    assert run(cache, f"SELECT key {SHARDS}") == stored != []
    assert found[1] == [[], ["copy.cc", "f002.cc"], ["f000.cc"]]
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cold"))
    assert found == answers(tmp_path / "second")


def test_lost_shards_change_no_answer_and_are_stored_again(cache, tmp_path):
    before, count = answers(tmp_path / "first"), run(cache, f"SELECT count(*) {SHARDS}")
    run(cache, f"DELETE {SHARDS} AND rowid % 2")
    assert answers(tmp_path / "first") == answers(tmp_path / "first") == before
    assert run(cache, f"SELECT count(*) {SHARDS}") == count
