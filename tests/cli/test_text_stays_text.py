"""Every command over one checkout whose names, docstrings and literals look like markup, formulas and commands."""

import csv
import io
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from git_checkout import commit, write
from markdown_it import MarkdownIt
from support import run

MARKUP = "<img src=x onerror=1> [bold]b[red] [l](evil) `t` *e* | $(id) ##[error]e"
TEXT = f"=1+1 \x1b[31m\u202e {MARKUP} </script><script>"
GLUE = f"=cmd {MARKUP}/glue.cc"
STORE = "::error::内核 'a\";b,%0A.cc"
UNPRINTABLE = "a\n::error::\x1b[2J.cc"
CODE = f"""
#include <cstdlib>
int Grow() {{
#if defined(A) && B < 1
  void *p = malloc(sizeof("{TEXT}"));  // {TEXT}
#endif
  return Outside("{TEXT}");
}}
"""
FILES = {
    "valhalla.toml": f"""
entries = ["api.stock"]
[[requirement]]
id = "@SUM(1)"
text = {json.dumps(TEXT + chr(10) + "::error::x")}
python = ["api.stock"]
native = ["Grow"]
""",
    "api.py": f'import _native\ndef stock():\n    """{TEXT}"""\n    return _native.grow("{TEXT}")\n',
    GLUE: f'int Grow();\nPYBIND11_MODULE(_native, m) {{ m.def("grow", &Grow, "{TEXT}\\n::error::x"); }}\n',
    STORE: CODE,
    UNPRINTABLE: "int Hidden();\n",
}


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """The source, its pack and the cache, each under a name with spaces, brackets and Chinese."""
    folder = tmp_path_factory.mktemp("place") / "我的 [项目] (1) $x's"
    commit(folder / "source", FILES, message=TEXT)
    write(folder, {"times.csv": f'Type,Duration(us)\n"{TEXT}",5\n', "doc.md": f"`Grow` is in `{GLUE}` {TEXT} a_b()\n"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VALHALLA_CACHE", str(folder / "缓存 [1] 100%?#"))
        done = run("audit", folder / "source", "-o", folder / "pack", "--profile", folder / "times.csv")
        assert (done.exit_code, "cache" in done.stderr) == (0, False)
        write(folder / "source", {f"{STORE}.cc": CODE.replace("Grow", "Leak")})
        yield folder


def files(place, pattern):
    found = [file.read_text("utf-8-sig") for file in (place / "pack").rglob(pattern)]
    assert found
    return found


def gate(place, form):
    done = run("gate", place / "source", "--base", "HEAD", "--format", form)
    assert done.exit_code == 1
    return done.stdout


def test_the_pack_verifies(place, tmp_path):
    clean = shutil.copytree(place / "source", tmp_path / "clean [1]", ignore=lambda *_: [f"{STORE}.cc"])
    assert run("verify", place / "pack", "--source", clean).exit_code == 0


def test_no_cell_is_a_formula(place):
    cells = [cell for text in files(place, "*.csv") for row in csv.reader(io.StringIO(text)) for cell in row]
    assert f"'{GLUE}" in cells
    assert f"'{TEXT}\n::error::x" in cells
    assert not [cell for cell in cells if re.match(r"\s*[=+@-]", cell)]


def test_no_element_is_added_to_a_page(place):
    assert all("onerror" in page for page in (*files(place, "report.html"), *files(place, "heat_map.html")))
    for page in files(place, "*.html"):
        tags, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, _, tags=tags: tags.append(tag)
        parser.feed(page)
        assert "img" not in tags
        assert tags.count("script") <= 2


def test_no_link_or_element_is_added_to_markdown(place):
    for text in (*files(place, "*.md"), gate(place, "markdown")):
        rendered = MarkdownIt("commonmark").enable("table").render(text)
        assert not re.search(r'<img|<script|href="evil|<em>e<|\x1b|\u202e', rendered)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_drawing_shows_names_as_they_are(place):
    shown = []
    for drawing in files(place, "*.dot"):
        svg = subprocess.run(["dot", "-Tsvg"], input=drawing.encode(), capture_output=True, check=True).stdout
        shown += ElementTree.fromstring(svg).itertext()
    assert f"{STORE}:3" in shown


def test_scripts_hold_no_source_text_and_find_their_pack(place, tmp_path):
    assert not [text for text in (*files(place, "*.sh"), *files(place, "Dockerfile")) if "$(id)" in text]
    write(tmp_path, {"valhalla": '#!/bin/sh\nprintf "%s\\n" "$@"\n'})
    (tmp_path / "valhalla").chmod(0o755)
    command = [place / "pack/scripts/verify_memory.sh", "a b", "*"]
    done = subprocess.run(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == ["replay", str(place / "pack"), "--memory", "--", "a b", "*"]


def test_an_annotation_is_one_line_of_ours(place):
    *commands, verdict = gate(place, "github").splitlines()
    assert verdict.startswith("gate: 1 block")
    assert commands[0].startswith("::error file=%3A%3Aerror%3A%3A内核 'a\";b%2C%250A.cc.cc,line=5,")
    assert all(re.match("::(warning|notice) title=Valhalla", line) for line in commands[1:])


def test_json_reads_back(place):
    assert [block["path"] for block in json.loads(gate(place, "json"))["blocks"]] == [f"{STORE}.cc"]


def test_nothing_in_a_log_acts_on_the_terminal_or_on_a_ci_runner(place):
    source = ("--source", place / "source")
    traced = run("trace", "api.stock", "--all", *source).output
    assert "[bold]b[red]" in traced
    logs = [
        traced,
        gate(place, "text"),
        run("locate", "*", *source).output,
        run("cite", place / "doc.md", *source).output,
        run("verify", place / "pack", *source).output,
        *files(place, "*.txt"),
    ]
    assert not re.search("[\x1b\u202e]", "".join(logs))
    assert not re.search(r"^\s*::|##\[", "\n".join(logs[:5]), re.MULTILINE)
