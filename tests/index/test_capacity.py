import os
import sys

import pytest
from git_checkout import write
from support import files_of
from typer.testing import CliRunner

from valhalla_audit.cli.app import build
from valhalla_audit.index import capacity
from valhalla_audit.index.capacity import container_limits, worker_count
from valhalla_audit.index.workers import batched, in_workers
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline.project import open_project

GIB = 2**30


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "max"}, 3),
        ("0::/", {"cpu.max": "max 100000", "memory.max": str(6 * GIB)}, 4),
        ("0::/pod/job", {"pod/cpu.max": "200000 100000", "pod/job/cpu.max": "max 100000"}, 2),
        (
            "4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("9:memory:/", {"memory/memory.limit_in_bytes": str(3 * GIB)}, 2),
        ("", {"cpu.max": "100000 100000"}, None),
    ],
)
def test_a_container_limits_the_workers(tmp_path, groups, files, limit):
    write(tmp_path, {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{path}": text for path, text in files.items()})
    assert min(container_limits(tmp_path), default=None) == limit


@pytest.mark.parametrize("asked", ["0", "-2", "many", "257", "²", "1" * 5000])
def test_a_bad_count_is_refused(monkeypatch, asked):
    monkeypatch.setenv("VALHALLA_JOBS", asked)
    with pytest.raises(InputError, match="VALHALLA_JOBS"):
        worker_count()


def test_the_evidence_does_not_depend_on_the_workers(tmp_path, monkeypatch):
    modules = "".join(f"--- pkg/m{n}.py\nfrom . import m{n // 2}\ndef f(): m{n // 2}.f()\n" for n in range(70))
    write(tmp_path / "tree", files_of(f"--- pkg/__init__.py\n{modules}--- a.c\nvoid f() {{ malloc(1); }}\n"))
    monkeypatch.setenv("VALHALLA_JOBS", "")
    packs = []
    for jobs in ("1", "3"):
        monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / f"cache-{jobs}"))
        done = CliRunner().invoke(build(), ["audit", str(tmp_path / "tree"), "-o", str(tmp_path / jobs), "-j", jobs])
        assert (done.exit_code, worker_count()) == (0, int(jobs))
        files = (each for each in (tmp_path / jobs / "evidence").rglob("*") if each.is_file())
        packs.append({each.relative_to(tmp_path / jobs): each.read_bytes() for each in files})
    assert packs[0] == packs[1]


@pytest.mark.parametrize(
    ("units", "is_worth_it"),
    [
        (["large.c", "larger.c"], True),
        (["larger.c"], False),
        (["small.c", "smaller.c", "bindings"], False),
        ([f"api {number}" for number in range(60)], True),
    ],
)
def test_workers_are_started_for_many_units_or_for_a_few_large_files(tmp_path, units, is_worth_it):
    sizes = {"smaller.c": 1, "small.c": 9, "large.c": 20_000, "larger.c": 40_000}
    write(tmp_path, {name: "int a;\n" * lines for name, lines in sizes.items()})
    with open_project(tmp_path) as project:
        assert project.index.is_worth_workers(units) is is_worth_it


@pytest.mark.parametrize(("units", "jobs"), [(3, 3), (40, 14), (2400, 100)])
def test_few_units_make_small_jobs_so_that_every_worker_gets_some(monkeypatch, units, jobs):
    monkeypatch.setenv("VALHALLA_JOBS", "2")
    batches = batched(range(units))
    assert len(batches) == jobs
    assert [unit for batch in batches for unit in batch] == list(range(units))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked about memory")
@pytest.mark.parametrize(("least_seconds", "workers"), [(0, [0, 0, 1, 1]), (3600, [0, 0, 0, 0])])
def test_a_worker_that_has_grown_past_its_allowance_is_replaced_between_jobs(monkeypatch, least_seconds, workers):
    monkeypatch.setattr(capacity, "_MAX_GROWTH", 32 * 2**20)
    monkeypatch.setattr(capacity, "_LEAST_SECONDS", least_seconds)
    kept = []

    def work(job):
        kept.append(b"x" * (2**26 if job == 1 else 0))
        return os.getpid()

    done = list(in_workers(work, range(4), 1, forked=True))
    processes = list(dict.fromkeys(process for _, process in done))
    assert [(job, processes.index(process)) for job, process in done] == list(enumerate(workers))
