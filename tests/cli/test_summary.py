"""What a first audit says, on the terminal and in the pack's README, where there is little to say."""

import pytest
from git_checkout import write
from support import run


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write(folder / "src", {"a.c": "void f(void) { char *p = malloc(4); }\n", "tests/t.c": ""})
    return run("audit", folder / "src", "-o", folder / "pack").stdout, (folder / "pack/README.md").read_text()


def test_the_summary_explains_its_figures(audited):
    said, _ = audited
    assert "1 skipped as tests or third-party code (--include GLOB)" in said
    assert "0 by pybind11" in said
    assert "a.c:1: memory-leak: what `malloc` allocates for `p` is never released" in said


def test_the_readme_says_why_a_file_is_empty_and_names_none_that_is_absent(audited):
    files, _, empty = audited[1].partition("## What is empty")
    assert "operator_mapping.csv" in empty
    assert "findings.json" not in empty
    assert "options.csv" not in files


def test_the_list_of_commands_cuts_no_sentence_short():
    said = run("-h")
    assert said.exit_code == 0
    assert "..." not in said.stdout.partition("Commands:")[2]


def test_findings_are_grouped_by_rule_and_the_projects_own_come_first(tmp_path):
    files = {
        "valhalla.toml": 'vendored = ["/copied/"]\n',
        "copied/a.c": "void a(char *p) { free(p); free(p); }\nvoid b(void) { malloc(4); }\n",
        "own.c": "void c(void) { malloc(4); }\n",
    }
    write(tmp_path / "src", files)
    lines = run("audit", tmp_path / "src", "-o", tmp_path / "pack").stdout.split("\n")
    shown = [line.strip() for line in lines if line.startswith("    ") and "memory-" in line]
    assert shown[0] == "memory-leak: 2 (2 confident)"
    assert shown[1].startswith("own.c:1: ")
    assert shown[2] == "memory-double-release: 1 (1 confident)"
