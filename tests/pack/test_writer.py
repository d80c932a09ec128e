import errno
import multiprocessing
import os
import signal
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from git_checkout import write
from small_pack import small_pack

from valhalla_audit.model.errors import InputError
from valhalla_audit.pack import atomic
from valhalla_audit.pack.observations import Observation, add_observations
from valhalla_audit.pack.reader import read_pack
from valhalla_audit.pack.writer import check_destination

FORMS = ["pack", "pack.zip", "pack.tar.gz"]
RUN = Observation("A <run>", "saw <b>", {"run/stacks #1.txt": b"main"})


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_three_forms_hold_the_same_files(tmp_path):
    for name in FORMS:
        assert small_pack(tmp_path / name) == []
    folder, zipped, tarred = (read_pack(tmp_path / name) for name in FORMS)
    assert folder == zipped == tarred
    assert {"manifest.json", "README.md", "evidence/api_mapping.csv"} <= folder.keys()


@pytest.mark.parametrize("suffix", [".zip", ".tar.gz"])
def test_an_archive_depends_on_neither_its_name_nor_the_time(tmp_path, monkeypatch, suffix):
    small_pack(tmp_path / f"one{suffix}")
    monkeypatch.setattr("time.time", lambda: 2e9)
    small_pack(tmp_path / "elsewhere" / f"two{suffix}")
    assert (tmp_path / f"one{suffix}").read_bytes() == (tmp_path / "elsewhere" / f"two{suffix}").read_bytes()


@pytest.mark.parametrize("name", FORMS)
def test_an_untouched_pack_is_replaced_without_a_word(tmp_path, name):
    small_pack(tmp_path / name, embed_sources=True)
    assert small_pack(tmp_path / name) == []
    assert not any(path.startswith("sources/") for path in read_pack(tmp_path / name))
    assert names(tmp_path) == [name, "source"]


def test_folders_are_swapped_where_the_system_cannot_do_it_in_one_step(tmp_path, monkeypatch):
    small_pack(tmp_path / "pack", embed_sources=True)
    monkeypatch.setattr(atomic.sys, "platform", "darwin")
    small_pack(tmp_path / "pack")
    assert not (tmp_path / "pack/sources").exists()
    assert names(tmp_path) == ["pack", "source"]


@pytest.mark.parametrize("files", [{"notes.txt": "mine"}, {"manifest.json": '{"name": "my app"}'}])
def test_a_folder_that_is_not_a_pack_is_left_alone(tmp_path, files):
    write(tmp_path / "out", files)
    for attempt in (small_pack, lambda output: check_destination(output, tmp_path / "source")):
        with pytest.raises(InputError, match="is not a pack, so it was left alone"):
            attempt(tmp_path / "out")
    assert names(tmp_path / "out") == list(files)


def test_an_archive_that_is_not_a_pack_is_left_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("cat.jpg", "purr")
    with pytest.raises(InputError, match="is not a pack"):
        small_pack(tmp_path / "photos.zip")
    assert zipfile.ZipFile(tmp_path / "photos.zip").namelist() == ["cat.jpg"]


def test_a_destination_that_cannot_work_is_refused_before_the_audit(tmp_path):
    source = write(tmp_path / "project/source", {"a.py": ""})
    with pytest.raises(InputError, match="would replace the source"):
        check_destination(tmp_path / "project", source)
    with pytest.raises(InputError, match="not a folder that you can write to"):
        check_destination(source / "a.py/pack", source)
    with pytest.raises(InputError, match="no key"):
        check_destination(tmp_path / "pack", source, tmp_path / "id_absent")


@pytest.mark.parametrize("path", ["notes.txt", "evidence/api_mapping.csv"])
def test_a_users_file_in_an_old_pack_is_kept_and_named(tmp_path, path):
    small_pack(tmp_path / "pack")
    write(tmp_path / "pack", {path: "my work"})
    (notice,) = small_pack(tmp_path / "pack")
    assert "old-1-pack" in notice
    assert path in notice
    assert (tmp_path / "old-1-pack" / path).read_text() == "my work"


def test_a_recorded_run_is_kept_when_the_pack_is_made_again(tmp_path):
    small_pack(tmp_path / "pack", observations=[RUN])
    assert small_pack(tmp_path / "pack", observations=[RUN]) == []
    (notice,) = small_pack(tmp_path / "pack")
    assert "observations/run/stacks #1.txt" in notice
    assert (tmp_path / "old-1-pack/observations/run/stacks #1.txt").read_bytes() == b"main"


def fail_at(monkeypatch, call, failure):
    calls = iter(range(1, 1000))
    monkeypatch.setattr(os, "fsync", lambda _: failure() if next(calls) == call else None)


@pytest.mark.parametrize(("name", "call"), [("pack", 1), ("pack", 4), ("pack.zip", 1)])
def test_a_full_disk_leaves_the_old_pack(tmp_path, monkeypatch, name, call):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    small_pack(tmp_path / name)
    before = read_pack(tmp_path / name)
    fail_at(monkeypatch, call, full)
    with pytest.raises(InputError, match="No space left"):
        small_pack(tmp_path / name, embed_sources=True)
    assert read_pack(tmp_path / name) == before
    assert names(tmp_path) == [name, "source"]


def test_a_kill_leaves_the_old_pack_and_the_next_run_clears_up(tmp_path, monkeypatch):
    def killed_while_writing():
        fail_at(monkeypatch, 3, lambda: os.kill(os.getpid(), signal.SIGKILL))
        small_pack(tmp_path / "pack", embed_sources=True)

    small_pack(tmp_path / "pack")
    before = read_pack(tmp_path / "pack")
    child = multiprocessing.get_context("fork").Process(target=killed_while_writing)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert read_pack(tmp_path / "pack") == before
    small_pack(tmp_path / "pack")
    assert names(tmp_path) == ["pack", "source"]


def test_two_writers_at_once_leave_one_whole_pack(tmp_path):
    either = []
    for embed in (False, True):
        small_pack(tmp_path / "pack", embed_sources=embed)
        either.append(read_pack(tmp_path / "pack"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda embed: small_pack(tmp_path / "pack", embed_sources=embed), [False, True] * 2))
    assert read_pack(tmp_path / "pack") in either
    assert names(tmp_path) == ["pack", "source"]


@pytest.mark.parametrize("name", FORMS)
def test_observations_are_added_without_touching_the_rest(tmp_path, name):
    small_pack(tmp_path / name)
    before = read_pack(tmp_path / name)
    add_observations(tmp_path / name, [RUN, Observation("Other", "", {"other.txt": b"1"})])
    add_observations(tmp_path / name, [Observation(RUN.title, RUN.summary, {"again.txt": b"2"})])
    after = read_pack(tmp_path / name)
    assert before.items() <= after.items()
    assert sorted(after.keys() - before.keys()) == [
        f"observations/{path}" for path in ("again.txt", "index.html", "manifest.json", "other.txt")
    ]
    assert b"<h2>A &lt;run&gt;</h2>\n<pre>saw &lt;b&gt;</pre>" in after["observations/index.html"]
