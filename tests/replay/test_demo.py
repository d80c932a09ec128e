"""The whole job on the compiled demo: audit it, run it, and compare."""

import shutil
import sys

import pytest
from demo_build import DEMO, require
from git_checkout import commit, git
from support import run

from valhalla_audit.pack.tables import read_table


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    pack = tmp_path_factory.mktemp("replay") / "pack"
    assert run("audit", DEMO, "-o", pack).exit_code == 0
    return pack


@pytest.fixture
def pack(audited, tmp_path):
    return shutil.copytree(audited, tmp_path / "pack")


def observed(pack, name):
    return read_table((pack / "observations" / name).read_bytes())


def test_gdb_confirms_the_chain_and_sees_the_block_that_is_never_freed(pack, built_demo):
    require("gdb")
    assert run("replay", pack, "--", sys.executable, built_demo / "run.py", 0, 0, 0).exit_code == 0
    status = {row["name"]: row["status"] for row in observed(pack, "gdb/functions.csv")}
    assert status["ember::Executor::RunOp"] == status["ember::MatMulCpuKernel::Launch"] == "observed"
    assert status["ember::ReluNpuKernel::Launch"] == "not observable"
    edges = {(row["from"], row["to"]): row["status"] for row in observed(pack, "gdb/edges.csv")}
    assert edges["ember::MemoryPool::Acquire", "ember::MemoryPool::Grow"] == "observed"
    assert {
        (row["function"], row["fate"], row["release_function"]) for row in observed(pack, "gdb/allocations.csv")
    } >= {
        ("ember::MemoryPool::Grow", "released", "ember::MemoryPool::~MemoryPool"),
        ("ember::NormalizeCpuKernel::Launch", "never released", ""),
    }
    assert run("verify", pack, "--source", DEMO).exit_code == 0


def test_valgrind_confirms_the_planted_leak(pack, built_demo):
    require("valgrind")
    assert run("replay", pack, "--memory", "--", sys.executable, built_demo / "run.py", 0, 0, 0).exit_code == 1
    lost = [row for row in observed(pack, "valgrind/lost.csv") if row["api"]]
    assert [(row["bytes"], row["path"], row["line"], row["verdict"]) for row in lost] == [
        ("8", "csrc/kernels/normalize.cpp", "24", "leak-on-path")
    ]


def test_doctor_notices_a_build_of_other_source(built_demo, tmp_path):
    source = shutil.copytree(DEMO, tmp_path / "edited")
    pool = source / "csrc/memory/pool.cpp"
    pool.write_text("\n" * 40 + pool.read_text())
    run("audit", source, "-o", tmp_path / "pack")
    report = run("doctor", tmp_path / "pack", "--source", source, "--binary", built_demo / "ember/_core.so").stdout
    assert "a build from other source" in report
    assert "ember::MemoryPool::Grow  csrc/memory/pool.cpp:86, built at line 46" in report


def test_missing_programs_are_named(pack, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    refused = run("replay", pack, "--", sys.executable)
    assert (refused.exit_code, str(refused.exception)) == (3, "replay needs gdb, which is not installed")
    assert "install valgrind" in run("doctor").stdout


@pytest.mark.parametrize("arguments", [[], ["run.xml"], ["--memory", "absent.xml"], ["--sign", "no-key", "true"]])
def test_bad_usage(pack, arguments):
    assert run("replay", pack, *arguments).exit_code == 2


def test_edited_chain_is_not_replayed(pack):
    with (pack / "evidence/call_chain.json").open("a") as file:
        file.write(" ")
    assert "is damaged" in str(run("replay", pack, "true").exception)


def test_doctor_calls_a_shallow_clone_shallow(tmp_path):
    commit(tmp_path / "repo", {"a.py": ""})
    commit(tmp_path / "repo")
    git(tmp_path, "clone", "-q", "--depth=1", (tmp_path / "repo").as_uri(), "shallow")
    assert "git fetch --unshallow" in run("doctor", "--source", tmp_path / "shallow").stdout
