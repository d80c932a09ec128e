"""A full disk, a bad cache, another audit, and files that change or cannot be read."""

import csv
import io
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from git_checkout import commit, git, write
from mishaps import suffer
from shelf_project import TREE
from support import run

from valhalla_audit.pack.reader import read_pack

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the moments are those of a forking system")


def test_a_disk_that_fills_under_the_pack_leaves_the_old_one(job):
    failed = suffer(*job.audit, file_size=4096)
    assert (failed.returncode, failed.stdout) == (2, "")
    assert failed.stderr == f"error: cannot write {job.output}: File too large\n  it was left as it was\n"
    assert job.pack() == job.old
    assert list(job.output.parent.iterdir()) == [job.output]
    job.check_next_run()


def test_a_disk_that_fills_under_the_cache_changes_no_evidence(job):
    done = suffer(*job.audit, file_size=max(map(len, job.expected.values())))
    assert (done.returncode, job.pack()) == (0, job.expected)
    assert "could not be written" in done.stderr
    job.check_next_run()


def test_a_disk_that_fills_under_the_register_leaves_the_old_one(tmp_path):
    commit(tmp_path, TREE | {"evidence/api_mapping.csv": "python_name,owner\nshelf._native.grow,Ada\n"})
    failed = suffer("gate", tmp_path, "--base", "HEAD", "--update", file_size=100)
    assert (failed.returncode, "it was left as it was" in failed.stderr) == (2, True)
    assert git(tmp_path, "status", "--porcelain") == ""


def test_a_read_only_cache_serves_and_is_said_so(job):
    job.fill_cache()
    for each in (job.cache, *job.cache.rglob("*")):
        each.chmod(0o555)
    done = suffer(*job.audit)
    assert (done.returncode, job.pack()) == (0, job.expected)
    assert "could not be written" in done.stderr


def test_damage_anywhere_in_the_cache_changes_no_evidence(job):
    job.check_next_run()
    sound = {file: file.read_bytes() for file in job.cache.rglob("*") if file.is_file()}
    chance = random.Random(1)
    for flips in (1, 4, 16, 64, 256, 1024):
        for file, data in sound.items():
            damaged = bytearray(data)
            for _ in range(flips if data else 0):
                damaged[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
            file.write_bytes(damaged)
        job.check_next_run()


def test_audits_at_once_share_a_cache_and_an_output(job):
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda _: suffer(*job.audit), range(3)))
    assert [each.returncode for each in done] == [0, 0, 0], done
    assert job.pack() == job.expected
    job.check_next_run()


def test_an_audit_of_another_version_in_the_middle_of_this_one_changes_neither(job, tmp_path):
    other = ["audit", str(write(tmp_path / "other", TREE)), "-o", str(tmp_path / "other-pack")]
    does = f"subprocess.run([sys.executable, '-m', 'valhalla_audit', *{other}], check=True)"
    assert suffer(*job.audit, at=r"open .*part100\.cc", within="child", does=does).returncode == 0
    assert (job.pack(), read_pack(tmp_path / "other-pack")) == (job.expected, job.old)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("write_text('int other;')", "csrc/store.cc changed while it was being audited"),
        ("unlink()", "cannot read csrc/store.cc: no such file or directory"),
    ],
)
def test_a_file_that_changes_stops_the_audit_and_taints_nothing(job, change, message):
    does = f"Path({str(job.source / 'csrc/store.cc')!r}).{change}"
    failed = suffer(*job.audit, at=r"open .*csrc/store\.cc", within="child", does=does)
    assert (failed.returncode, failed.stderr.splitlines()[0]) == (2, f"error: {message}")
    assert job.pack() == job.old
    write(job.source, TREE)
    job.check_next_run()


@pytest.mark.parametrize("is_checkout", [False, True])
def test_what_cannot_be_read_is_named_and_the_rest_is_audited(tmp_path, is_checkout):
    code = ["csrc/locked.cc", "shelf/locked.py", "CMakeLists.txt", "ops.yaml"]
    locked = [*code, "README.md", "csrc/libx.so"]
    source = write(tmp_path / "source", TREE | dict.fromkeys([*locked, "shut/a.cc"], "\n"))
    write(tmp_path, {"outside/secret.cc": "void Secret() {}\n"})
    links = {"loop.cc": "loop.cc", "csrc/up": "..", "out.cc": "../outside/secret.cc", "away": "../outside"}
    links |= {"meson.build": "meson.build", "setup.py": "../outside/secret.cc", "csrc/CMakeLists.txt": "nowhere"}
    for link, target in links.items():
        (source / link).symlink_to(target)
    if is_checkout:
        commit(source)
    for path in (*locked, "shut"):
        (source / path).chmod(0)
    done = suffer("audit", source, "-o", tmp_path / "pack", "--embed-sources")
    (source / "shut").chmod(0o755)
    assert done.returncode == 0, done.stderr
    pack = read_pack(tmp_path / "pack")
    rows = csv.DictReader(io.StringIO(pack["evidence/coverage.csv"].decode("utf-8-sig")))
    denied = [*code, "shut/a.cc" if is_checkout else "shut/"]
    assert {row["path"]: row["reason"] for row in rows if row["status"] != "parsed"} == {
        **dict.fromkeys(denied, "permission denied"),
        **dict.fromkeys(["loop.cc", "csrc/up", "out.cc", "away", "setup.py"], "symbolic link, not followed"),
        "csrc/CMakeLists.txt": "symbolic link, not followed",
    }
    assert b"shelf._native.grow" in pack["evidence/api_mapping.csv"]
    assert not any(b"Secret" in data for data in pack.values())


@pytest.mark.parametrize("command", ["audit", "trace", "verify", "gate", "--help"])
def test_a_closed_pipe_ends_a_command_quietly(tmp_path, command):
    source, pack = tmp_path / "source", tmp_path / "pack"
    commit(source, TREE)
    run("audit", source, "-o", pack)
    before = read_pack(pack)
    arguments = {
        "audit": [source, "-o", pack],
        "trace": ["Grow", "--source", source],
        "verify": [pack],
        "gate": [source, "--base", "HEAD"],
    }.get(command, [])
    closed, sink = os.pipe()
    os.close(closed)
    with os.fdopen(sink, "wb") as output:
        words = [sys.executable, "-m", "valhalla_audit", command, *arguments]
        done = subprocess.run(words, stdout=output, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (141, "")
    assert read_pack(pack) == before
