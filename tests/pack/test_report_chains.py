"""The drawing of a chain, in Chromium."""

import random
from itertools import combinations

import pytest
from msgspec.structs import replace
from reports import COMMIT, cited, lies_within, open_tab, page_of, visit
from sketch import sketch


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    long = sketch("api/python > bind/glue > run > ?launch/kernel/cpu", *(f"run > aside{n}" for n in range(100)))
    long.edges[2] = replace(long.edges[2], condition="WITH_CPU")
    chance = random.Random(1)
    names = [f"f{number}{'x' * chance.randrange(30)}" for number in range(60)]
    bushy = sketch(*(f"{names[chance.randrange(at)]} > {names[at]}" for at in range(1, 60)))
    return page_of(tmp_path_factory.mktemp("chains"), chains=[bushy, long])


def node(page, name):
    return page.locator(".node").filter(has=page.locator(".name").get_by_text(name))


def boxes(page, selector=".node > rect"):
    return page.eval_on_selector_all(selector, "all => all.map(each => each.getBoundingClientRect().toJSON())")


def test_a_click_shows_the_source_and_a_drag_chooses_nothing(browse, report):
    page = browse(report, "chains/2")
    before = node(page, "api").bounding_box()
    page.mouse.move(50, 400)
    page.mouse.down()
    page.mouse.move(150, 450, steps=3)
    page.mouse.up()
    assert node(page, "api").bounding_box()["x"] == pytest.approx(before["x"] + 100)
    assert page.locator(".chosen").count() == 0
    node(page, "bind").click()
    assert cited(page)[0] == "source line 2"
    link = page.get_attribute("#panel a >> nth=0", "href")
    assert link == f"https://github.com/acme/slab/blob/{COMMIT}/src/core.cc#L2"
    page.locator(".link.possible text").click()
    assert page.locator("#panel dd").all_inner_texts() == ["call", "possible", "WITH_CPU"]


def test_the_chain_what_was_opened_and_the_node_outlast_a_reload(browse, report):
    page = browse(report, "chains")
    page.select_option("#entry", label="api")
    assert page.inner_text("#shown") == "4 of 104 nodes"
    page.click(".pill >> text=+100")
    assert lies_within(page, ".node:has-text('aside') > rect", "#canvas")
    open_tab(page, "findings")
    open_tab(page, "chains")
    page.reload()
    assert (page.inner_text("#panel h2"), page.inner_text("#shown")) == ("run", "104 of 104 nodes")
    assert page.inner_text("#entry :checked") == "api"
    assert page.locator(".node:not(.earlier)").count() == 101
    page.click("text=and 71 more")
    page.click("text=and 11 more")
    assert page.locator("h3:text('Leads to') ~ .jump").count() == 101
    page.click("#refold")
    assert page.inner_text("#shown") == "4 of 104 nodes"


def test_a_chain_opens_zooms_pans_and_is_searched_by_keyboard(browse, report):
    page = browse(report, "chains/2")
    page.keyboard.type("faside99\n")
    assert page.inner_text("#panel h2") == "aside99"
    assert lies_within(page, ".chosen > rect", "#canvas")
    page.keyboard.type("flaunch [cpu]\n")
    for key in ("ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert (page.inner_text("#panel h2"), page.inner_text("#shown")) == ("run", "104 of 104 nodes")
    before = node(page, "run").bounding_box()
    page.keyboard.press("+")
    zoomed = node(page, "run").bounding_box()
    page.keyboard.press("Shift+ArrowDown")
    assert zoomed["width"] == pytest.approx(before["width"] * 1.25, rel=0.05)
    assert node(page, "run").bounding_box()["y"] < zoomed["y"]


def test_no_box_covers_another_and_down_leads_to_the_box_below(browse, report):
    page = browse(report, "chains/1")
    drawn = boxes(page)
    assert len(drawn) == 60
    for a, b in combinations(drawn, 2):
        assert a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] or b["bottom"] < a["top"]
    script = """(nodes) => nodes.map((node) => {
      node.dispatchEvent(new MouseEvent("click"));
      node.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown", bubbles: true }));
      return nodes.indexOf(document.querySelector(".chosen"));
    })"""
    checked = 0
    for box, reached in zip(drawn, page.eval_on_selector_all(".node", script), strict=True):
        in_next_row = [at for at, other in enumerate(drawn) if 0 < other["top"] - box["bottom"] < box["height"]]
        if below := [at for at in in_next_row if drawn[at]["left"] < box["right"] and box["left"] < drawn[at]["right"]]:
            assert reached in below
            checked += 1
    assert checked > 30
    visit(page, "chains?entry=9&node=length&unfolded=x&link=7-7&api=none")
    assert page.inner_text("#shown") == "60 of 60 nodes"
