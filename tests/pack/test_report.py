import random
from itertools import combinations

import pytest
from msgspec.structs import replace
from sketch import context_of, sketch

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.census import CensusRow
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.revision import Revision
from valhalla_audit.model.stability import OverflowTrail, Stability, TrailStep
from valhalla_audit.pack.views import report
from valhalla_audit.templates.plan import Plan

COMMIT = "ab" * 20
LEAK = Finding(
    rule="leak",
    verdict="violated",
    severity="error",
    confidence="high",
    message="the buffer is lost",
    path="src/core.cc",
    line=7,
    fingerprint="f1",
    steps=(Step("src/core.cc", 9, "returns early"),),
)


def page_of(folder, files=None, **fields):
    plan = Plan(link_base="https://github.com/acme/slab")
    ((_, page),) = report.files(context_of(folder / "source", files, plan, revision=Revision(commit=COMMIT), **fields))
    return page


def long_chain():
    chain = sketch("api/python > bind/glue > run > ?launch/kernel/cpu", *(f"run > aside{n}" for n in range(100)))
    chain.edges[2] = replace(chain.edges[2], condition="WITH_CPU")
    return chain


def node(page, name):
    return page.locator(".node").filter(has=page.locator(".name").get_by_text(name))


@pytest.mark.parametrize(
    ("fields", "headline"),
    [
        ({"findings": [LEAK]}, '"bad">1 violation found, 1 with high confidence<'),
        ({"findings": [replace(LEAK, confidence="medium")]}, '"unsure">1 violation found, 0 with high confidence<'),
        ({"findings": [replace(LEAK, verdict="unknown")]}, '"unsure">No violation found in what was read; 1 check'),
        ({"findings": [replace(LEAK, waiver="known")]}, "No violation found in what was read, apart from 1 waived<"),
        ({"coverage": [Coverage("src/core.cc", "partial", "line 3")]}, '"unsure">No violation'),
    ],
)
def test_the_verdict_says_no_more_than_is_known(tmp_path, fields, headline):
    assert headline in page_of(tmp_path, **fields).decode()


def test_the_same_audit_in_another_folder_gives_the_same_bytes(tmp_path):
    assert page_of(tmp_path / "a", chains=[long_chain()]) == page_of(tmp_path / "b", chains=[long_chain()])


def test_it_opens_on_the_verdict_and_an_empty_tab_says_why(browse, tmp_path):
    page = browse(page_of(tmp_path))
    assert COMMIT in page.inner_text("main")
    assert "valhalla verify . --source SOURCE" in page.inner_text("main")
    page.click("nav >> text=Chains")
    page.get_by_text("No entry was traced").wait_for()


def test_the_census_and_the_overflow_trails_have_tabs(browse, tmp_path):
    census = [
        CensusRow(kind="total", scope="own", language="C++", files=2, code=1200),
        CensusRow(kind="binary", scope="own", path="lib.so"),
    ]
    trail = OverflowTrail("Unscale", "api.step", [TrailStep(0, "python", "api.step", "src/core.cc", 2)], "no kernel")
    page = browse(page_of(tmp_path, census=census, stability=Stability(overflow=[trail])), "census")
    rows = [row.split() for row in page.locator("#tab-census tbody tr").all_inner_texts()]
    assert rows == [["total", "own", "C++", "2", "1,200"], ["binary", "own", "lib.so"]]
    page.click("nav >> text=Overflow")
    page.get_by_text("no kernel").wait_for()
    page.click("#tab-overflow tbody tr >> nth=0")
    assert page.inner_text("#panel pre >> nth=0") == "source line 2"


def test_a_click_on_a_node_or_an_edge_shows_its_source(browse, tmp_path):
    page = browse(page_of(tmp_path, chains=[sketch("other"), long_chain()]), "chains/2")
    page.click("#fit")
    node(page, "bind").click()
    assert page.inner_text("#panel pre >> nth=0") == "source line 2"
    link = page.get_attribute("#panel a >> nth=0", "href")
    assert link == f"https://github.com/acme/slab/blob/{COMMIT}/src/core.cc#L2"
    page.locator(".link.possible text").click()
    assert page.locator("#panel dd").all_inner_texts() == ["call", "possible", "WITH_CPU"]


def test_a_chain_opens_zooms_and_pans_by_keyboard(browse, tmp_path):
    page = browse(page_of(tmp_path, chains=[long_chain()]), "chains")
    assert page.inner_text("#shown") == "4 of 104 nodes"
    node(page, "api").focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert (page.inner_text("#panel h2"), page.inner_text("#shown")) == ("run", "104 of 104 nodes")
    before = node(page, "run").bounding_box()
    page.keyboard.press("+")
    zoomed = node(page, "run").bounding_box()
    page.keyboard.press("Shift+ArrowDown")
    assert zoomed["width"] == pytest.approx(before["width"] * 1.25, rel=0.05)
    assert node(page, "run").bounding_box()["y"] < zoomed["y"]


def test_a_drag_pans_and_chooses_nothing(browse, tmp_path):
    page = browse(page_of(tmp_path, chains=[sketch("api/python > run")]), "chains")
    before = node(page, "api").bounding_box()
    page.mouse.move(50, 400)
    page.mouse.down()
    page.mouse.move(150, 450, steps=3)
    page.mouse.up()
    assert node(page, "api").bounding_box()["x"] == pytest.approx(before["x"] + 100)
    assert page.locator(".chosen").count() == 0


def test_a_folded_node_can_be_found(browse, tmp_path):
    page = browse(page_of(tmp_path, chains=[long_chain()]), "chains")
    page.keyboard.press("/")
    page.keyboard.type("aside99\n")
    node(page, "aside99").wait_for()
    assert page.inner_text("#panel h2") == "aside99"


def test_no_box_covers_another(browse, tmp_path):
    chance = random.Random(1)
    names = [f"f{number}{'x' * chance.randrange(30)}" for number in range(60)]
    chain = sketch(*(f"{names[chance.randrange(at)]} > {names[at]}" for at in range(1, 60)))
    page = browse(page_of(tmp_path, chains=[chain]), "chains")
    boxes = page.eval_on_selector_all(".node > rect", "all => all.map(each => each.getBoundingClientRect().toJSON())")
    assert len(boxes) == 60
    for a, b in combinations(boxes, 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]


def test_search_covers_the_rows_that_are_not_drawn(browse, tmp_path):
    bindings = [Binding(f"slab.f{n}", "function", f"Native{n}", "pybind11", "src/core.cc", 1) for n in range(3000)]
    page = browse(page_of(tmp_path, bindings=bindings), "bindings")
    assert page.locator("tbody tr").count() == 200
    page.fill("#tab-bindings input", "NATIVE2999 core")
    assert page.locator("tbody td:first-child").all_inner_texts() == ["slab.f2999"]


def test_a_finding_shows_its_steps(browse, tmp_path):
    page = browse(page_of(tmp_path, findings=[replace(LEAK, verdict="holds", steps=()), LEAK]), "findings")
    page.select_option("[aria-label=Verdict]", "violated")
    page.click("tbody tr")
    assert page.locator("tbody tr").count() == 1
    assert "returns early" in page.inner_text("#panel")
    assert page.locator("#panel pre").all_inner_texts() == ["source line 7", "source line 9"]


def test_source_text_stays_text(browse, tmp_path):
    text = "<!--<script></script><img src=x>{{ 1 }}&amp;"
    finding = replace(LEAK, rule=text, message=text, path="a.cc", line=1, steps=())
    chain = replace(sketch("api"), entry=text, truncated=True)
    page = browse(page_of(tmp_path, {"a.cc": f"{text}\u202e"}, findings=[finding], chains=[chain]))
    assert text in page.inner_text("main")
    page.click("nav >> text=Findings")
    page.click("tbody tr")
    assert page.inner_text("#panel pre") == f"{text}\\u202e"
    assert page.locator("img").count() == 0


def test_dark_mode_follows_the_system(browse, tmp_path):
    page = browse(page_of(tmp_path), color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 27)"
