"""Real valgrind on a small program, against rows of lifecycle.csv written by hand."""

import subprocess

import pytest
from demo_build import require
from hypothesis import given, settings
from hypothesis import strategies as st

from valhalla_audit.model.errors import InputError
from valhalla_audit.model.lifecycle import Allocation
from valhalla_audit.pack.tables import read_table
from valhalla_audit.replay.evidence import ReplayedEvidence
from valhalla_audit.replay.memory_run import judge_memory
from valhalla_audit.replay.valgrind import read_log, run_memcheck

PROGRAM = """\
#include <signal.h>
#include <stdlib.h>
void *Take(size_t size) { return malloc(size); }
void Drop(void) { Take(24); }
void Unlisted(void) { malloc(5); }
int main(int count, char **words) {
  free(Take(8));
  if (words[1][0] == 'l') { Drop(); Drop(); Unlisted(); }
  if (words[1][0] == 'k') raise(SIGTERM);
  return words[1][0] == 'f';
}
"""
EVIDENCE = ReplayedEvidence(
    [],
    [
        Allocation(path="drip.c", line=3, function="Take", api="malloc", verdict="returned"),
        Allocation(path="drip.c", line=4, function="Drop", api="Take", verdict="leak"),
    ],
    ["drip.c"],
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    require("gcc", "valgrind")
    folder = tmp_path_factory.mktemp("drip")
    (folder / "drip.c").write_text(PROGRAM)
    subprocess.run(["gcc", "-g", "-w", "drip.c", "-o", "drip"], cwd=folder, check=True)
    return folder / "drip"


@pytest.fixture(scope="module")
def leaky_xml(program):
    return run_memcheck([str(program), "leak"])[0].xml


def judged(file, xml):
    file.write_bytes(xml)
    return judge_memory(EVIDENCE, [read_log(file)], file.name)


def test_each_loss_joins_its_row(leaky_xml, tmp_path):
    outcome = judged(tmp_path / "v.xml", leaky_xml)
    rows = read_table(outcome.observation.files["valgrind/lost.csv"])
    assert [(row["bytes"], row["line"], row["verdict"]) for row in rows] == [("24", "4", "leak")] * 2 + [("5", "5", "")]
    assert outcome.exit_code == 1
    assert outcome.observation.summary.endswith("53 bytes in 3 blocks definitely lost.")


@pytest.mark.parametrize(("mode", "exit_code"), [("clean", 0), ("kill", 3), ("fail", 3)])
def test_only_a_run_that_ends_well_is_clean(program, mode, exit_code):
    outcome = judge_memory(EVIDENCE, run_memcheck([str(program), mode]), "drip")
    assert outcome.exit_code == exit_code
    assert ("nothing definitely lost" in outcome.observation.summary) == (exit_code == 0)


def test_leak_in_a_child_process_counts(program):
    logs = run_memcheck(["sh", "-c", '"$0" leak; exec "$0" clean', str(program)])
    assert judge_memory(EVIDENCE, logs, "drip").exit_code == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_log_that_went_through_windows(leaky_xml, tmp_path, encoding):
    saved = leaky_xml.decode().replace("\n", "\r\n").encode(encoding)
    assert "53 bytes" in judged(tmp_path / "v.xml", saved).observation.summary


def test_log_cut_anywhere_is_never_clean(leaky_xml, tmp_path):
    @settings(max_examples=100, derandomize=True, deadline=None, database=None)
    @given(st.integers(leaky_xml.index(b"<preamble>"), leaky_xml.rindex(b"</valgrindoutput>")))
    def check(length):
        assert judged(tmp_path / "v.xml", leaky_xml[:length]).exit_code in (1, 3)

    check()


@pytest.mark.parametrize("content", [b"", b"==1== definitely lost: 0 bytes", b"<html/>", b"<!DOCTYPE a><a/>"])
def test_other_files_are_refused(tmp_path, content):
    with pytest.raises(InputError, match="not the XML of valgrind"):
        judged(tmp_path / "v.xml", content)
