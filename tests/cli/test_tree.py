import io
import sys

from sketch import sketch

from valhalla_audit.chains.fold import fold, unfolded
from valhalla_audit.cli.terminal import say
from valhalla_audit.cli.tree import print_tree, tree_lines
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Raise, Stop


def plain(story):
    return [line.plain for line in tree_lines(story)]


def test_a_tree_with_stops_doubts_and_exceptions():
    chain = sketch(
        "api/python > bind/glue > run > ?cpu/kernel/cpu",
        "run > ?gpu/kernel/gpu",
        stops=[
            Stop(source="cpu", name="memcpy", reason="external", path="src/core.cc", line=9),
            Stop(source="run", name="f", reason="ambiguous", path="src/core.cc", line=8, candidates=(Step("a.h", 1),)),
        ],
        raises=[Raise(source="gpu", thrown="std::out_of_range", python="IndexError", path="src/core.cc", line=7)],
    )
    assert plain(fold(chain))[:9] == [
        "api  pkg/api.py:1",
        "↳ bind [glue]  src/core.cc:2",
        "↳ run  src/core.cc:3",
        "│   stop, ambiguous: f  line 8",
        "│     might be a.h:1",
        "├─ cpu [cpu, kernel, possible]  src/core.cc:4",
        "│      stop, external: memcpy  line 9",
        "└─ gpu [gpu, kernel, possible]  src/core.cc:5",
        "       raises IndexError (from std::out_of_range)  line 7",
    ]


def test_a_folded_tree_says_how_to_open_the_rest():
    text = "\n".join(plain(fold(sketch(*(f"api/python > run > f{number}" for number in range(98))))))
    assert "60 of 100 nodes shown" in text
    assert "run  src/core.cc:2  +40" in text
    assert "--all" in text
    assert "valhalla trace run" in text


def test_a_path_deeper_than_the_stack_is_printed():
    assert len(plain(unfolded(sketch(" > ".join(f"f{number}" for number in range(1500)))))) == 1500


def test_source_text_is_neither_markup_nor_an_escape(capsys):
    print_tree(fold(sketch("[bold]:smile:\x1b[2J\u202e\nforged")))
    assert capsys.readouterr().out == "[bold]:smile:\\x1b[2J\\u202e\\nforged  src/core.cc:1\n"


def test_a_terminal_without_unicode_gets_a_plain_tree(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    print_tree(fold(sketch("a > b", "a > 卷")))
    say("\udcff卷")
    assert sys.stdout.buffer.getvalue().decode().splitlines()[1:] == [
        "|- b  src/core.cc:2",
        "`- \\u5377  src/core.cc:3",
        "\\udcff\\u5377",
    ]


def test_throws_of_one_type_share_a_line():
    raises = [Raise(source="run", thrown="Error", python="", path="src/core.cc", line=line) for line in (7, 8)]
    assert plain(unfolded(sketch("run", raises=raises)))[1:] == ["    throws Error  line 7, line 8"]


def test_a_long_list_of_what_is_drawn_elsewhere_is_wrapped():
    names = [f"function_{number:02}" for number in range(30)]
    lines = plain(unfolded(sketch(*(f"run > {caller} > {name}" for caller in "ab" for name in names))))
    again = [line for line in lines if "also reaches" in line]
    assert max(map(len, again)) < 130
    assert all(name in "".join(again) for name in names)
