"""Ctrl-C, a kill, and a process that dies. `suffer` also proves that no process stays behind."""

import signal
import sys

import pytest
from git_checkout import commit, git
from mishaps import suffer
from shelf_project import TREE
from support import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the moments are those of a forking system")

ENDINGS = {
    "Ctrl-C": ("os.killpg(0, signal.SIGINT)", 130),
    "kill": ("os.kill(main, signal.SIGKILL)", -signal.SIGKILL),
}
# A child waits for its own end, so it is still at work when its parent's comes.
STAY = "\nwhile os.getpid() != main: signal.pause()"
STAGES = {
    "snapshot": ("main", r"open .*part100\.cc"),
    "extraction": ("child", r"open .*part100\.cc"),
    "analysis": ("child", r"open .*store\.cc"),
    "writing": ("main", r"open .*partial/evidence/coverage\.csv"),
    "clearing up": ("main", r"os.rmdir evidence"),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("stage", STAGES)
def test_an_ended_audit_leaves_a_whole_pack_and_a_sound_cache(job, stage, ending):
    (within, at), (does, exit_code) = STAGES[stage], ENDINGS[ending]
    if stage == "analysis":
        job.fill_cache()
    ended = suffer(*job.audit, at=at, within=within, does=does + STAY)
    assert (ended.returncode, ended.stdout, ended.stderr.strip()) == (exit_code, "", "")
    assert job.pack() == (job.expected if stage == "clearing up" else job.old)
    job.check_next_run()


@pytest.mark.parametrize("stage", ["extraction", "analysis"])
def test_the_work_of_a_process_that_dies_is_done_again(job, stage):
    if stage == "analysis":
        job.fill_cache()
    done = suffer(*job.audit, at=STAGES[stage][1], within="child", does="os.kill(os.getpid(), signal.SIGKILL)")
    assert (done.returncode, done.stderr) == (0, "")
    assert job.pack() == job.expected


def test_a_worker_that_dies_halfway_through_its_answer_is_no_hang(job):
    does = """
from multiprocessing.connection import Connection
Connection._send = lambda pipe, data: (os.write(pipe.fileno(), data[:-1]), os._exit(1))
"""
    assert suffer(*job.audit, at=STAGES["extraction"][1], within="child", does=does).returncode == 0
    assert job.pack() == job.expected


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_ended_update_leaves_the_register_and_its_remarks(tmp_path, ending):
    old = "python_name,owner\nshelf._native.grow,Ada\n"
    commit(tmp_path, TREE | {"evidence/api_mapping.csv": old})
    update, (does, exit_code) = ("gate", tmp_path, "--base", "HEAD", "--update"), ENDINGS[ending]
    assert suffer(*update, at=r"os.rename .*api_mapping\.csv", does=does).returncode == exit_code
    assert (tmp_path / "evidence/api_mapping.csv").read_text() == old
    assert run(*update).exit_code == 0
    assert "Ada" in (tmp_path / "evidence/api_mapping.csv").read_text()
    assert git(tmp_path, "status", "--porcelain") == "M evidence/api_mapping.csv"
