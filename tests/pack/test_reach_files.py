import json

from msgspec.structs import replace
from small_pack import FINDING
from small_reach import REACH, reach_audit

from valhalla_audit.cli.summary import summary
from valhalla_audit.model.reach import Reach
from valhalla_audit.model.stability import NarrowingCast, Stability
from valhalla_audit.pack.layout import API_REACH, KERNEL_REACH, PATH_EDGES, PATH_NODES, REACH_FILES
from valhalla_audit.pack.reach_words import api_shares
from valhalla_audit.pack.render import render
from valhalla_audit.pack.tables import read_table
from valhalla_audit.templates.plan import Plan, Request, make_plan

API_SHARES = "3 public APIs: 1 (33%) to a kernel, 1 (33%) to other native code, 1 (33%) only Python, 0 (0%) unknown"
KERNEL_SHARE = "3 kernels: 2 (67%) reached from a public API"
REACHED = replace(FINDING, apis=("api.add", "api.size"), api_count=7)


def said(context, tmp_path):
    """The summary, the README and the report."""
    files = render(context)
    lines = summary(context.result, context.plan, tmp_path, tmp_path)
    return "\n".join(lines), files["README.md"].decode(), files["report.html"].decode()


def cast_trace(tmp_path, reach, **fields):
    cast = NarrowingCast("core.cc", 6, "CastKernel", 6, "float", "half", "", entries=("api.entry",), **fields)
    plan = make_plan(Request(templates=("numerics",)), [], bytes)
    files = render(reach_audit(tmp_path, reach, plan=plan, stability=Stability([cast])))
    return files["evidence/stability_proof/fp16_cast_trace.txt"].decode()


def test_the_tables_have_their_columns_and_lists(tmp_path):
    files = render(reach_audit(tmp_path))
    assert files[API_REACH].decode("utf-8-sig").splitlines()[:2] == [
        "python_name,aliases,path,line,status,operators,bindings,backends,kernels,stops",
        "api.add,api.plus api.sum,api.py,1,kernel,Add,,,2,0",
    ]
    assert files[KERNEL_REACH].decode("utf-8-sig").splitlines()[:2] == [
        "kernel,path,line,backend,dtypes,apis,nearest_api,reason",
        "AddKernel,core.cc,4,,long␣long,1,api.add,",
    ]


def test_each_node_and_edge_has_one_line_and_an_anchor(tmp_path):
    files = render(reach_audit(tmp_path))
    items = [json.loads(line) for file in (PATH_NODES, PATH_EDGES) for line in files[file].splitlines()]
    anchored = {(row["path"], int(row["line"])) for row in read_table(files["evidence/anchors.csv"])}
    assert len(items) == 16
    assert {(item["path"], item["line"]) for item in items} | {("api.py", 4), ("core.cc", 7)} == anchored


def test_both_shares_are_given_at_once(tmp_path):
    for text in said(reach_audit(tmp_path), tmp_path):
        assert API_SHARES in text
        assert KERNEL_SHARE in text


def test_a_share_is_never_rounded_to_all_or_none():
    shares = api_shares(Reach([REACH.apis[1], *[REACH.apis[2]] * 999]))
    assert shares == "1,000 public APIs: 1 (<1%) to native code, 999 (>99%) only Python, 0 (0%) unknown"


def test_a_quick_pack_lacks_the_files_and_says_so(tmp_path):
    context = reach_audit(tmp_path, None, plan=Plan(quick=True))
    assert render(context).keys().isdisjoint(REACH_FILES)
    assert context.terms.quick
    for text in said(context, tmp_path):
        assert "--quick" in text
        assert "api_reach.csv" not in text


def test_only_a_quick_count_of_further_apis_is_a_minimum(tmp_path):
    whole, quick = (said(reach_audit(tmp_path, reach, untraced=9), tmp_path)[1] for reach in (REACH, None))
    assert "; 9 more public APIs reach native code" in whole
    assert "; at least 9 more public APIs reach native code" in quick


def test_a_cast_names_the_apis_that_reach_it(tmp_path):
    assert cast_trace(tmp_path, REACH, apis=("api.add",), api_count=3).endswith("reached from api.add and 2 more\n")


def test_a_quick_cast_trace_names_the_entries_and_says_so(tmp_path):
    text = cast_trace(tmp_path, None)
    assert "made with --quick" in text
    assert text.endswith("reached from api.entry\n")


def test_sarif_names_the_apis_that_reach_a_finding(tmp_path):
    sarif = json.loads(render(reach_audit(tmp_path, findings=[REACHED, FINDING]))["evidence/findings.sarif"])
    reached, other = sarif["runs"][0]["results"]
    assert reached["message"]["text"] == "grows Reached from: api.add, api.size and 5 more"
    assert (reached["properties"]["apis"], reached["properties"]["apiCount"]) == (["api.add", "api.size"], 7)
    assert "apiCount" not in other["properties"]
