"""The manual: its links lead somewhere, and its tour can be followed."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from string import Template

import pytest
from git_checkout import commit, git
from support import run

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "fixtures/demo"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page: Path) -> list[tuple[Path, str]]:
    """Each relative link's file and anchor."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {file for file, _ in links(index)} <= {ROOT / "README.md", index}


def test_the_tour_can_be_taken_on_the_demo(tmp_path, monkeypatch):
    names = {"PROJECT": "demo", "API": "ember.nn.Net", "FUNCTION": "MemoryPool::Grow", "FILE": "csrc/memory/pool.cpp"}
    tour = (ROOT / "docs/tour.md").read_text(encoding="utf-8")
    (_, set_up), *steps = re.findall(r"^```(sh|console)\n(.*?)^```", tour, re.DOTALL | re.MULTILINE)
    assert re.findall(r"^(\w+)=", set_up, re.MULTILINE) == list(names)
    commit(shutil.copytree(DEMO, tmp_path / "demo"))
    monkeypatch.chdir(tmp_path)

    done = []
    for language, text in steps:
        if language == "sh":
            subprocess.run(["sh", "-ec", text], env=os.environ | names, check=True)
            continue
        prompt, program, *arguments = shlex.split(Template(text.splitlines()[0]).safe_substitute(names))
        assert (prompt, program) == ("$", "valhalla")
        done.append((arguments[0], run(*arguments)))

    promised = [
        ("audit", 0, "Next: valhalla verify pack --source demo"),
        ("trace", 0, "[glue]"),
        ("trace", 0, "ember.ops.tensor"),
        ("impact", 0, "ember.nn.Net"),
        ("verify", 0, "a fresh audit gives the same files"),
        ("gate", 1, "what `malloc` allocates for `buffer` is lost"),
    ]
    for (command, result), (expected, code, words) in zip(done, promised, strict=True):
        assert (command, result.exit_code) == (expected, code), result.output
        assert words in result.output
    assert git(tmp_path / "demo", "status", "--porcelain") == ""
