import subprocess
from xml.etree import ElementTree

import pytest
from demo_build import require
from sketch import sketch

from valhalla_audit.chains.fold import fold
from valhalla_audit.model.chain import Stop
from valhalla_audit.pack.chain_drawing import draw_chains
from valhalla_audit.pack.drawing import BLUE, GREEN, RED, Arrow, Box, Drawing, to_dot


def rendered_text(drawing):
    require("dot")
    svg = subprocess.run(["dot", "-Tsvg"], input=to_dot(drawing).encode(), capture_output=True, check=True)
    assert svg.stderr == b""
    return [text.text.strip() for text in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]


def test_each_language_has_its_colour_and_each_name_its_place():
    drawing = draw_chains([fold(sketch("api/python > bind/glue > op/registry > run > launch/kernel"))])
    assert [box.colour for box in drawing.boxes] == [BLUE, GREEN, GREEN, RED, RED]
    assert [box.lines for box in drawing.boxes[:2]] == [("pkg/api.py:1",), ("src/core.cc:2",)]


def test_arrows_point_from_caller_to_callee_in_a_chain_of_callers():
    drawing = draw_chains([fold(sketch("leaf", "user > leaf", direction="callers"))])
    titles = {box.id: box.title for box in drawing.boxes}
    assert [(titles[arrow.source], titles[arrow.target]) for arrow in drawing.arrows] == [("user", "leaf")]


def test_two_entries_share_no_box_so_neither_seems_to_reach_the_kernel_of_the_other():
    drawing = draw_chains([fold(sketch("a > run > ka")), fold(sketch("b > run > kb"))])
    assert [box.title for box in drawing.boxes] == ["a", "run", "ka", "b", "run", "kb"]


def test_a_drawing_has_a_legend_and_says_why_it_ends():
    stop = Stop(source="ns::A::f", name="deviceMalloc", reason="external", path="src/core.cc", line=3)
    text = rendered_text(draw_chains([fold(sketch("node/python > ns::A::f", stops=[stop]))]))
    assert {"Legend", "Python", "node", "A::f", "src/core.cc:2", "deviceMalloc", "external"} <= set(text)


@pytest.mark.parametrize(
    "text", ["<module>.f<T>", 'a"b', "a\\N\\", "&amp;", "operator[]", "]", "</b>>", "卷积", "{a|b}"]
)
def test_source_text_stays_text(text):
    drawing = Drawing(
        title=text,
        boxes=[Box(text, text, (text,), RED, tooltip=text)],
        arrows=[Arrow(text, text, text, tooltip=text)],
    )
    assert rendered_text(drawing) == [text] * 4
