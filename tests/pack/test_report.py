"""The report's first screen, search, tables and paths, in Chromium."""

import re

import pytest
from msgspec.structs import replace
from reports import (
    COMMIT,
    LEAK,
    PHONE,
    ROWS,
    SEARCH,
    cited,
    column,
    drawn,
    lies_within,
    many_findings,
    open_tab,
    page_of,
    status,
    visit,
)
from sketch import context_of, sketch
from small_reach import FILES, REACH, with_item

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.bindings import UNKNOWN_MODULE, Binding
from valhalla_audit.model.census import CensusRow
from valhalla_audit.model.chain import Stop
from valhalla_audit.model.claims import ClaimRow
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.lifecycle import Allocation, Lifecycle
from valhalla_audit.model.mounts import Mounted
from valhalla_audit.model.operators import Registration
from valhalla_audit.model.revision import Revision
from valhalla_audit.model.stability import OverflowTrail, Stability, TrailStep
from valhalla_audit.pack.context import AuditedTree
from valhalla_audit.templates.plan import Plan

CHOSEN = "section:not([hidden]) [aria-selected=true]"
FRAME = "section:not([hidden]) .rows"
CORE = {"path": "src/core.cc", "line": 1}


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """A report with something in most tables, and with links."""
    findings = [
        *many_findings(300),
        replace(LEAK, confidence="low", fingerprint="long", steps=tuple(Step("src/core.cc", n) for n in range(1, 20))),
        replace(LEAK, fingerprint="waived", waiver="the pool frees it"),
        replace(LEAK, verdict="unknown", fingerprint="far", apis=("api.add", "api.size"), api_count=7),
        replace(LEAK, verdict="holds", fingerprint="near", path="core.cc", line=6, apis=("api.add",), api_count=1),
    ]
    operators = [
        *(Registration(operator=f"AddMul{n}", backend="cpu", registry="R", **CORE) for n in range(150)),
        Registration(operator="Mul", backend="gpu", registry="R", **CORE),
        Registration(operator="Add", backend="gpu", registry="R", kernel_path="core.cc", kernel_line=4, **CORE),
    ]
    bindings = [Binding(f"slab.f{n}", "function", f"Native{n}", "pybind11", "src/core.cc", 1) for n in range(3000)]
    bindings.append(Binding(f"{UNKNOWN_MODULE}.g", "function", "G", "C API", "src/core.cc", 2))
    coverage = [
        Coverage("api.py", "parsed"),
        Coverage("core.cc", "partial", "line 3"),
        Coverage("a b&c.mm", "skipped", "Objective-C++ is not analysed"),
        *(Coverage(f"tests/{n}.py", "skipped", "left out by default") for n in range(2)),
    ]
    stop = Stop(source="run", name="dlsym", reason="external", **CORE)
    claim = ClaimRow(
        claim="c", text="t", verdict="refuted", anchors=1, rule="a", rule_verdict="holds", message="", **CORE
    )
    trail = OverflowTrail("Unscale", "api.step", [TrailStep(0, "python", "api.step", "src/core.cc", 2)], "no kernel")
    return page_of(
        tmp_path_factory.mktemp("rich"),
        FILES,
        reach=REACH,
        findings=findings,
        operators=operators,
        bindings=bindings,
        coverage=coverage,
        chains=[sketch("api/python > run", stops=[stop])],
        claims=[claim, replace(claim, rule="b")],
        lifecycle=Lifecycle(allocations=[Allocation(function="f", api="new", verdict="leak", **CORE)]),
        census=[CensusRow(kind="total", scope="own", language="C++", files=2, code=1200)],
        stability=Stability(overflow=[trail]),
    )


def route(page):
    return page.locator("#panel .node-name:visible").all_inner_texts()


def choices(page):
    return page.locator("#panel .choices button:visible").all_inner_texts()


def test_every_count_opens_exactly_the_rows_that_it_counts(browse, rich):
    page = browse(rich, "files?status=skipped")
    open_tab(page, "overview")
    page.get_by_role("link", name="1 file", exact=True).click()
    assert column(page) == ["core.cc"]
    script = """(links) => links.filter((link) => /^\\d/.test(link.textContent)).map((link) => {
      link.click();
      return [link.textContent, document.querySelector("section:not([hidden]) [role=status]").textContent];
    })"""
    pairs = page.eval_on_selector_all("#tab-overview a:not([href='#chains'])", script)
    assert len(pairs) > 30
    assert [(said, shown) for said, shown in pairs if said.split()[0] != shown.split()[0]] == []


def test_a_pack_with_no_findings_and_no_links_says_so(browse, tmp_path):
    page = browse(
        page_of(tmp_path, plan=Plan(quick=True), bindings=[Binding("m.f", "function", "F", "", "src/core.cc", 1)])
    )
    for words in ("No violation found", "No rule reported anything", COMMIT, "sets no link_base", "--source SOURCE"):
        assert words in page.inner_text("main")
    open_tab(page, "findings")
    assert "There are none" in page.inner_text("main")
    open_tab(page, "chains")
    assert page.inner_text("main").startswith("No entry was traced")
    visit(page, "bindings?row=m.f")
    assert "has no link, because no git remote" in page.inner_text("#panel")
    page.fill("#query", "m.it's")
    assert "made with --quick" in page.inner_text("main")
    assert page.inner_text(".command:visible code") == "valhalla trace 'm.it'\\''s'"


def test_one_search_puts_exact_names_first_and_leads_to_a_path(browse, rich):
    page = browse(rich)
    page.keyboard.type("/Add")
    titles = [each.split("\n")[0] for each in page.locator("#tab-search h2").all_inner_texts()]
    assert titles[:4] == ["Operators", "Support", "APIs", "Kernels"]
    assert page.inner_text(".result strong >> nth=0") == "Add"
    for query, first in [("Native2999", "slab.f2999"), ("tests/1", "tests/1.py"), ("fault 299", "cast")]:
        page.fill("#query", query)
        assert page.inner_text(".result strong >> nth=0") == first
    page.fill("#query", "api.plus")
    page.keyboard.press("Enter")
    assert route(page) == ["api.add", "api.run", "Add", "AddKernel"]
    page.go_back()
    assert page.input_value("#query") == "api.plus"


def test_a_path_follows_its_own_contexts_in_both_directions(browse, rich):
    page = browse(rich, "apis?row=api.add")
    assert page.locator(".switch a").all_inner_texts() == ["2 kernels", "1 operator"]
    page.click(".choices >> text=CastKernel")
    page.reload()
    assert route(page) == ["api.add", "api.run", "Add", "AddKernel", "Cast", "CastKernel"]
    page.click(".route:visible summary >> nth=0")
    assert cited(page)[0] == "def add(): run(Add)"
    page.click(".route:visible a >> text=CastKernel")
    assert "1 public API can reach it" in page.inner_text("#panel")
    assert route(page)[0] == "api.add"
    visit(page, "apis?row=api.size")
    assert page.locator(".switch a").all_inner_texts() == ["1 binding"]
    assert page.inner_text("#panel .command code") == "valhalla trace api.size"
    page.click("text=Draw them")
    assert page.locator(".node .name").all_text_contents() == ["api.size", "api.run", "core.length"]


def test_a_finding_shows_its_steps_its_waiver_and_the_apis_that_reach_it(browse, rich):
    page = browse(rich, "findings?row=waived")
    assert cited(page) == ["source line 7", "source line 9"]
    assert page.inner_text("#panel pre >> nth=1").split("\n") == [f"source line {n}" for n in range(7, 12)]
    assert page.get_attribute("#panel a.place >> nth=0", "href").endswith(f"acme/slab/blob/{COMMIT}/src/core.cc#L7")
    assert page.inner_text("#panel .lead code") == "buffer"
    assert page.inner_text("#panel .badge") == "waived"
    assert "the pool frees it" in page.inner_text("#panel")
    visit(page, "findings?row=far")
    assert re.search(r"7 public APIs can reach it\s+api.add\s+api.size.*other 5", page.inner_text("#panel"), re.S)
    assert page.inner_text("#panel .command code") == "valhalla impact src/core.cc:7"
    visit(page, "findings?row=near")
    assert route(page)[-1] == "CastKernel"


def test_the_address_holds_the_filters_the_order_and_the_row(browse, rich):
    page = browse(rich, "findings")
    page.click("[data-filter=rule]")
    page.get_by_label("race").check()
    page.get_by_label("cast").check()
    page.keyboard.press("Escape")
    page.click("th >> text=Place")
    page.click("th >> text=Place")
    page.click(f"{ROWS} >> nth=2")

    def view():
        return status(page), page.text_content(f"{ROWS} .file"), cited(page)[0], page.locator(CHOSEN).count()

    assert view() == ("200 of 304", "core.cc:300", "source line 297", 1)
    open_tab(page, "files")
    page.reload()
    open_tab(page, "findings")
    assert view() == ("200 of 304", "core.cc:300", "source line 297", 1)
    page.fill(SEARCH, "fault 17")
    assert page.is_hidden("#panel")
    page.go_back()
    assert view() == ("200 of 304", "core.cc:300", "source line 297", 1)
    visit(page, "findings?row=f250")
    assert lies_within(page, CHOSEN, FRAME)
    visit(page, "findings?rule=leak&row=f250&sort=nothing")
    assert "not among them" in status(page)


def test_a_search_in_a_table_covers_all_rows_and_starts_at_the_best(browse, rich):
    page = browse(rich, "operators")
    page.eval_on_selector(FRAME, "frame => frame.scrollTop = 3000")
    page.fill(SEARCH, "Mul")
    assert column(page)[0] == "Mul"
    assert lies_within(page, f"{ROWS}:first-child", FRAME)
    open_tab(page, "bindings")
    assert len(column(page)) < 100
    page.fill(SEARCH, "NATIVE2999 core")
    assert column(page) == ["slab.f2999"]


def test_a_row_stays_in_place_and_the_keyboard_reaches_all_of_its_details(browse, rich):
    page = browse(rich, "findings", viewport={"width": 1000, "height": 600})
    row = page.locator(ROWS).nth(7)
    before = row.bounding_box()["y"]
    row.click()
    assert page.locator(CHOSEN).bounding_box()["y"] == pytest.approx(before, abs=1)
    page.keyboard.press("End")
    assert lies_within(page, f"{CHOSEN} td:first-child", FRAME)
    visit(page, "findings?confidence=low")
    page.focus("section:not([hidden]) .quiet")
    page.keyboard.press("Tab")
    assert not lies_within(page, "#panel footer", "#panel")
    for _ in range(10):
        page.keyboard.press("PageDown")
    assert lies_within(page, "#panel footer", "#panel")
    page.keyboard.press("Escape")
    assert page.is_hidden("#panel")


def test_a_phone_has_a_way_back_and_no_tab_is_wider_than_it(browse, rich):
    page = browse(rich, "findings", **PHONE, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 27)"
    page.tap(f"{ROWS} td >> nth=0")
    assert lies_within(page, "#panel .close", "body")
    page.tap("#panel .close")
    assert page.locator(FRAME).bounding_box()["height"] > 320
    page.tap("#more")
    assert lies_within(page, "#minor", "body")
    page.tap("#minor >> text=Census")
    assert page.inner_text(ROWS).split() == ["total", "own", "C++", "2", "1,200"]
    for address in ("overview", "search?q=add", "apis?row=api.add", "support", "chains?node=1", "overflow"):
        visit(page, address)
        assert lies_within(page, "header, section:not([hidden]), #panel:not([hidden])", "body")
        assert page.eval_on_selector_all("section, aside", "all => all.every((e) => e.scrollWidth <= e.clientWidth)")


def test_support_is_drawn_and_filtered_by_what_is_missing(browse, rich):
    page = browse(rich, "support?no_kernel_on=cpu")
    assert (column(page), column(page, 2)) == (["Mul", "Add"], ["no kernel"] * 2)
    assert page.get_attribute(f"{ROWS} .seen", "title") == "long long: seen"
    page.click(f"{ROWS} >> nth=1")
    assert route(page) == ["api.add", "api.run", "Add"]


def test_a_mounted_tree_has_its_own_links_files_and_options(browse, tmp_path):
    other = context_of(tmp_path / "ops", {"a b.cc": "mounted line\n"})
    mounted = Mounted("ops", Revision(commit=COMMIT), [Coverage("@ops/a b.cc", "partial", "line 1")])
    finding = replace(LEAK, steps=(Step("@ops/a b.cc", 1),))
    own = context_of(tmp_path / "own", findings=[finding], mounts=[mounted])
    mounts = {"ops": AuditedTree(Plan(link_base="https://gitee.com/acme/ops"), other.snapshot)}
    page = browse(drawn(type(own)(own.result, own.plan, own.snapshot, mounts)))
    page.click("p:has-text('parsed only in part') a")
    page.click(ROWS)
    assert page.inner_text("#panel .command code") == "valhalla impact '@ops/a b.cc' --with PATH/TO/ops"
    visit(page, "findings?row=f1")
    assert cited(page) == ["source line 7", "mounted line"]
    assert page.get_attribute("#panel a.place", "href") == f"https://gitee.com/acme/ops/blob/{COMMIT}/a%20b.cc#L1"
    assert "stands on no commit" in page.inner_text("#panel footer")


def test_source_text_stays_text(browse, tmp_path):
    text = "<!--<script></script><img src=x>{{ 1 }}&amp;<data>\t值😀"
    finding = replace(LEAK, rule=text, message=f"`{text}`", path="a.cc", line=1, steps=(), fingerprint=text)
    reach = replace(REACH, apis=with_item(REACH.apis, 0, aliases=(text,)))
    chain = replace(sketch("api"), entry=text, truncated=True)
    page = browse(
        page_of(tmp_path, {"a.cc": f"{text}\u202e", **FILES}, findings=[finding], chains=[chain], reach=reach)
    )
    assert text.replace("\t", " ") in page.inner_text("main")
    page.click(".card")
    assert page.text_content("#panel mark") == f"{text}\\u202e"
    page.fill("#query", text)
    assert page.locator(".result").count() == 3
    assert page.locator("img").count() == 0
