"""One test for each way in which the reach tables and their paths can be wrong. None needs the source."""

import json
import random

import pytest
from msgspec.structs import replace
from shelf_project import edit, problems, reseal
from small_reach import CONTEXTS, EDGES, NODES, REACH, reach_audit, with_item

from valhalla_audit.model.errors import CannotCheckError
from valhalla_audit.model.reach import Context
from valhalla_audit.pack import tables
from valhalla_audit.pack.layout import API_REACH, PATH_CONTEXTS, PATH_EDGES, PATH_NODES, PATH_STARTS, REACH_FILES
from valhalla_audit.pack.render import render
from valhalla_audit.pack.writer import write_pack
from valhalla_audit.verifier import verify
from valhalla_audit.verifier.differences import differences


@pytest.fixture
def written(tmp_path):
    def written(reach=REACH):
        context = reach_audit(tmp_path / "source", reach)
        write_pack(context, tmp_path / "pack", render(context))
        return tmp_path / "pack"

    return written


def found(pack):
    reseal(pack)
    return [problem.removeprefix("evidence/") for problem in problems(verify(pack), "witnesses")]


def api(position, **fields):
    return replace(REACH, apis=with_item(REACH.apis, position, **fields))


def kernel(position, **fields):
    return replace(REACH, kernels=with_item(REACH.kernels, position, **fields))


def paths(**fields):
    return replace(REACH, paths=replace(REACH.paths, **fields))


def test_honest_paths_pass_as_the_readme_says(written):
    level = verify(pack := written()).levels[1]
    assert (level.status, level.summary) == (
        "passed",
        "the excerpts support 8 edges in 0 chains and the paths of 2 APIs",
    )
    assert level.summary in (pack / "README.md").read_text()


def test_edge_that_its_excerpt_does_not_show_fails(written):
    edit((pack := written()) / PATH_EDGES, '"token":"AddKernel"', '"token":"Other"')
    assert found(pack) == [
        "paths/edges.jsonl:0: edge g4 -> g5 at core.cc:3, from Add to AddKernel: `Other` is not on the line"
    ]


def test_node_that_its_excerpt_does_not_name_fails(written):
    edit((pack := written()) / PATH_NODES, "api.size", "api.area")
    assert found(pack) == ["paths/nodes.jsonl:0: node g1 at api.py:2, api.area is not named on its line"]


def test_weak_edge_under_two_contexts_is_admitted_once(written):
    level = verify(written(paths(edges=with_item(EDGES, 4, token="again")))).levels[1]
    assert level.status == "passed"
    assert level.summary.startswith("the excerpts support 7 of 8 edges")
    assert level.summary.endswith("unwitnessed.csv admits 1 edge")


def test_place_of_a_path_with_no_anchor_fails(written):
    edit((pack := written()) / "evidence/anchors.csv", "core.cc,5,", "core.cc,2,")
    assert {f"paths/{part}.jsonl:0: cites core.cc:5, which has no anchor" for part in ("nodes", "edges")} < {
        *found(pack)
    }


def test_place_of_a_row_with_no_anchor_fails(written):
    edit((pack := written()) / API_REACH, "api.py,4", "api.py,9")
    assert found(pack) == ["api_reach.csv:4: cites api.py:9, which has no anchor"]


def test_row_with_no_place_fails(written):
    assert found(written(api(2, path="", line=0))) == ["api_reach.csv:4: api.title cites no place"]


def test_node_out_of_its_position_fails(written):
    assert found(written(paths(nodes=[*NODES, NODES[0]]))) == [
        "paths/nodes.jsonl:9: has the id g0, where its position gives g8"
    ]


def test_edge_to_no_node_fails(written):
    edit((pack := written()) / PATH_EDGES, '"to":"g7"', '"to":"n0"')
    assert found(pack)[0] == "paths/edges.jsonl:8: there is no node n0"


def test_context_that_takes_another_nodes_edge_fails(written):
    assert found(written(paths(contexts=with_item(CONTEXTS, 1, edges=(2,), targets=(5,))))) == [
        "paths/contexts.jsonl:2: edge 2 does not lead from it to context 5"
    ]


def test_context_whose_edge_ends_elsewhere_fails(written):
    assert found(written(paths(contexts=with_item(CONTEXTS, 1, targets=(8,))))) == [
        "paths/contexts.jsonl:2: edge 1 does not lead from it to context 8"
    ]


def test_target_with_no_edge_fails(written):
    assert found(written(paths(contexts=with_item(CONTEXTS, 4, targets=(8,))))) == [
        "paths/contexts.jsonl:5: has not one target for each edge"
    ]


@pytest.mark.parametrize("number", [-1, 10, 10**30])
def test_position_outside_its_list_fails(written, number):
    strays = [Context(number), Context(0, (number,), (2,)), Context(0, (0,), (number,))]
    for stray in strays:
        (problem,) = found(written(paths(contexts=[*CONTEXTS, stray])))
        assert problem.startswith("paths/contexts.jsonl:10:")
        assert problem.endswith("does not exist")
    assert found(written(paths(starts={"api.add": number}))) == [
        "paths/starts.jsonl:0: cannot be read: line 1: its context does not exist"
    ]


@pytest.mark.parametrize("line", ['["0"]', "[0.5]", "{}", "", "[" * 100_000, f"[{'9' * 5000}]"], ids=lambda x: x[:6])
def test_line_that_is_no_item_fails_with_its_number(written, line):
    edit((pack := written()) / PATH_CONTEXTS, "[3,[],[]]", line)
    assert found(pack)[0].startswith("paths/contexts.jsonl:0: cannot be read: line 5: ")


def test_api_with_two_starts_fails(written):
    edit((pack := written()) / PATH_STARTS, "api.size", "api.add")
    assert found(pack) == ["paths/starts.jsonl:0: cannot be read: line 2: api.add is listed twice"]


def test_api_with_two_rows_fails(written):
    assert found(written(replace(REACH, apis=[*REACH.apis, REACH.apis[0]]))) == [
        "api_reach.csv:5: api.add is listed twice"
    ]


def test_dropped_api_row_fails(written):
    assert found(written(replace(REACH, apis=REACH.apis[1:]))) == [
        "paths/starts.jsonl:1: api.add has no row in api_reach.csv"
    ]


def test_start_at_another_function_fails(written):
    assert found(written(api(1, line=3))) == [
        "api_reach.csv:3: api.size stands at api.py:3, but its paths start at api.py:2"
    ]


@pytest.mark.parametrize(
    "claim", [{"status": "kernel"}, {"status": "native"}, {"operators": ("Add",)}, {"bindings": ("b",)}, {"kernels": 1}]
)
def test_claim_with_no_start_fails(written, claim):
    assert found(written(api(2, **claim))) == [
        "api_reach.csv:4: api.title is said to reach native code, but no path starts at it"
    ]


@pytest.mark.parametrize(
    ("position", "status", "met"),
    [(1, "kernel", "native code and no kernel"), (1, "python", "native code and no kernel"), (0, "native", "a kernel")],
)
def test_status_that_the_paths_contradict_fails(written, position, status, met):
    (problem,) = found(written(api(position, status=status)))
    assert problem.endswith(f"has the status `{status}`, but its paths meet {met}")


def test_native_status_whose_paths_stay_in_python_fails(written):
    stranded = replace(
        api(1, bindings=()), paths=replace(REACH.paths, contexts=with_item(CONTEXTS, 3, edges=(), targets=()))
    )
    assert found(written(stranded)) == [
        "api_reach.csv:3: api.size has the status `native`, but its paths meet only Python"
    ]


def test_status_that_does_not_exist_fails(written):
    assert found(written(api(2, status="safe"))) == [
        "api_reach.csv:4: api.title has the status `safe`, which does not exist"
    ]


def test_operator_of_another_context_of_a_shared_function_fails(written):
    assert found(written(api(1, operators=("Add",)))) == [
        "api_reach.csv:3: api.size lists the operator Add, which its paths do not meet first"
    ]


def test_operator_behind_the_first_fails(written):
    assert found(written(api(0, operators=("Add", "Cast")))) == [
        "api_reach.csv:2: api.add lists the operator Cast, which its paths do not meet first"
    ]


def test_dropped_operator_fails(written):
    assert found(written(api(0, operators=()))) == [
        "api_reach.csv:2: api.add does not list the operator Add, which its paths meet"
    ]


def test_dropped_binding_fails(written):
    assert found(written(api(1, bindings=()))) == [
        "api_reach.csv:3: api.size does not list the binding core.length, which its paths meet"
    ]


def test_binding_behind_native_code_fails(written):
    behind = replace(
        api(0, operators=("Add",), bindings=("Cast",)),
        paths=replace(REACH.paths, nodes=with_item(NODES, 6, role="glue")),
    )
    assert found(written(behind)) == [
        "api_reach.csv:2: api.add lists the binding Cast, which its paths do not meet first"
    ]


def test_repeated_operator_fails(written):
    assert found(written(api(0, operators=("Add", "Add")))) == [
        "api_reach.csv:2: api.add lists its operators out of order, or one of them twice"
    ]


def test_wrong_count_of_kernels_fails(written):
    assert found(written(api(0, kernels=3))) == [
        "api_reach.csv:2: api.add counts 3 under kernels, but its paths meet 2"
    ]


def test_wrong_count_of_apis_fails(written):
    assert found(written(kernel(0, apis=2))) == [
        "kernel_reach.csv:2: AddKernel counts 2 under apis, but the paths of 1 meet it"
    ]


def test_kernel_passed_off_as_reached_fails(written):
    assert found(written(kernel(2, apis=1, nearest_api="api.add"))) == [
        "kernel_reach.csv:4: IdleKernel counts 1 under apis, but the paths of 0 meet it"
    ]


@pytest.mark.parametrize(
    "forged", [replace(REACH, kernels=REACH.kernels[1:]), kernel(0, apis=0, nearest_api="", reason="idle")]
)
def test_reached_kernel_dropped_or_passed_off_as_unreached_fails(written, forged):
    assert found(written(forged)) == [
        "kernel_reach.csv:0: no row says that the paths of 1 API meet AddKernel at core.cc:4"
    ]


def test_reached_kernel_with_two_rows_fails(written):
    assert found(written(replace(REACH, kernels=[*REACH.kernels, REACH.kernels[0]]))) == [
        "kernel_reach.csv:5: AddKernel is listed twice"
    ]


def test_nearest_api_that_does_not_reach_the_kernel_fails(written):
    assert found(written(kernel(0, nearest_api="api.size"))) == [
        "kernel_reach.csv:2: AddKernel has the nearest API `api.size`, whose paths do not meet it"
    ]


def test_unreached_kernel_with_no_reason_fails(written):
    assert found(written(kernel(2, reason=""))) == [
        "kernel_reach.csv:4: IdleKernel is reached by no API, so it needs a reason and no nearest API"
    ]


def test_dropped_column_fails(written):
    edit((pack := written()) / API_REACH, "operators", "ops")
    assert found(pack) == ["api_reach.csv:0: cannot be read: it has no column 'operators'"]


@pytest.mark.parametrize("dropped", [REACH_FILES, *([file] for file in REACH_FILES)])
def test_files_dropped_without_saying_quick_fail(written, dropped):
    pack = written()
    for file in dropped:
        (pack / file).unlink()
    (problem,) = found(pack)
    assert problem.endswith("it is missing, and the pack was not made with --quick")


def test_posing_as_the_first_format_does_not_excuse_dropped_files(written):
    reseal(pack := written(None), format=1)
    assert "was not made with --quick" in found(pack)[0]


def test_saying_quick_does_not_excuse_a_table_that_is_there(written):
    reseal(pack := written(api(0, kernels=3)), plan={"quick": True})
    assert "counts 3 under kernels" in found(pack)[0]


@pytest.fixture
def many_operators(written):
    """The first API meets more operators than a cell can name, and their names hold spaces."""
    names = [f"Add {number:04} {'x' * 100}" for number in range(400)]
    nodes = [replace(NODES[4], id=f"g{len(NODES) + number}", name=name) for number, name in enumerate(names)]
    edges = [replace(EDGES[0], target=node.id) for node in nodes]
    start = Context(0, (0, *range(len(EDGES), len(EDGES) + 400)), (2, *range(len(CONTEXTS), len(CONTEXTS) + 400)))
    contexts = [start, *CONTEXTS[1:], *(Context(len(NODES) + number) for number in range(400))]
    wide = paths(nodes=NODES + nodes, edges=EDGES + edges, contexts=contexts)
    return written(replace(wide, apis=with_item(REACH.apis, 0, operators=(*reversed(names), "Add"))))


def left_out(pack):
    return tables.read_list(tables.read_table((pack / API_REACH).read_bytes())[0]["operators"])[1]


def test_cut_list_passes(many_operators):
    assert left_out(many_operators) > 0
    assert found(many_operators) == []


def test_cut_list_passed_off_as_whole_fails(many_operators):
    edit(many_operators / API_REACH, f" +{left_out(many_operators)}…", "")
    assert "api.add does not list the operator Add␣0" in found(many_operators)[0]


def test_cut_list_with_a_wrong_remainder_fails(many_operators):
    edit(many_operators / API_REACH, f" +{left_out(many_operators)}…", f" +{left_out(many_operators) - 1}…")
    assert found(many_operators) == ["api_reach.csv:2: api.add has a cut list of 400 operators, but its paths meet 401"]


def test_paths_too_wide_to_follow_are_not_passed(written, monkeypatch):
    monkeypatch.setattr("valhalla_audit.verifier.reach.MAX_BITS", 10)
    with pytest.raises(CannotCheckError, match="following the pack's paths could take more than"):
        verify(written())


def test_any_value_of_another_shape_ends_in_a_verdict(written):
    pack, chance = written(), random.Random(3)
    strange = [None, True, -1, 2**70, 1.5, "", "g99", "\ud800", [], [[]], [-1], [2**70], {}]
    verdicts = set()
    for file in (PATH_NODES, PATH_EDGES, PATH_CONTEXTS, PATH_STARTS) * 15:
        before = (pack / file).read_text()
        items = [json.loads(line) for line in before.splitlines()]
        item = chance.choice(items)
        item[chance.choice(list(item) if isinstance(item, dict) else range(3))] = chance.choice(strange)
        (pack / file).write_text("".join(f"{json.dumps(each)}\n" for each in items))
        verdicts.add(verify(pack).levels[1].status)
        (pack / file).write_text(before)
    assert "failed" in verdicts


def test_a_rerun_names_the_rows_that_differ(tmp_path):
    forged = replace(api(2, status="unknown"), kernels=REACH.kernels[:2])
    held, fresh = (render(reach_audit(tmp_path, reach)) for reach in (forged, REACH))
    held[PATH_EDGES] = held[PATH_EDGES].replace(b'"exact"', b'"possible"', 1)
    said = {problem.file.removeprefix("evidence/"): problem.message for problem in differences(held, fresh)}
    assert said["api_reach.csv"] == "changed: api.title api.py:4: status is `unknown` where a fresh audit has `python`"
    assert said["kernel_reach.csv"] == "dropped: IdleKernel core.cc:7"
    assert said["paths/edges.jsonl"].startswith("changed: g0 g2 api.py:1: confidence is `possible`")
