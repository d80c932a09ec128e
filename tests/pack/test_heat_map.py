import json

import pytest
from reports import cited, column, open_tab
from sketch import context_of, sketch

from valhalla_audit.model.operators import Registration
from valhalla_audit.pack.heat.matching import match
from valhalla_audit.pack.heat.observation import heat_map
from valhalla_audit.pack.heat.reader import parse_profile
from valhalla_audit.pack.tables import read_table

TABLE = b"op_type,op_occurrences,op_total_time(ms)\nscale,3,6\nshift,1,3\nScale,1,1\n"


@pytest.fixture
def context(tmp_path):
    chain = sketch(
        "pkg.Net.forward/python > cpu scale/registry/cpu > ns::Scale/kernel/cpu",
        "pkg.Net.forward > gpu scale/registry/gpu > ns::scale_on_gpu/kernel/gpu",
        "pkg.Net.forward > npu scale/registry/npu",
    )
    rows = [("scale", "cpu", 2), ("scale.out", "gpu", 4), ("scale", "npu", 6), ("shift", "cpu", 90)]
    operators = [
        Registration(operator=operator, backend=backend, registry="R", path="src/core.cc", line=line)
        for operator, backend, line in rows
    ]
    return context_of(tmp_path / "source", chains=[chain], operators=operators)


def heated(context, content, name="profile"):
    return [[node.name for _, node in each.nodes] for each in match(parse_profile(content, name), context.result)]


def trace(category, *names):
    events = [
        {"ph": "X", "cat": category, "name": name, "ts": 0, "dur": 99 - at, "tid": at} for at, name in enumerate(names)
    ]
    return json.dumps(events).encode()


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("cpu_op_type_info_0.csv", ["cpu scale"]),
        ("gpu_op_type_info_0.csv", ["gpu scale"]),
        ("aicore_intermediate_0_type.csv", ["gpu scale", "npu scale"]),
        ("renamed.csv", ["cpu scale", "gpu scale", "npu scale"]),
    ],
)
def test_time_goes_only_to_back_ends_that_could_have_run(context, name, nodes):
    assert heated(context, TABLE, name)[0] == nodes


def test_only_the_main_namespace_may_be_left_out(context):
    found = heated(context, trace("cpu_op", "ops::scale", "ops::shift", "other::scale"))
    assert [bool(nodes) for nodes in found] == [True, False, False]


def test_a_device_kernel_is_matched_by_its_whole_name(context):
    names = ("void ns::(anonymous namespace)::scale_on_gpu<a<b>, 4>(float*, int)", "void other::scale_on_gpu(int)")
    assert heated(context, trace("kernel", *names)) == [["ns::scale_on_gpu"], []]


def test_a_python_function_is_matched_by_its_file_line_and_name(context):
    names = ("/site/pkg/api.py(1): forward", "/site/pkg/api.py(50): forward", "/site/mypkg/api.py(1): forward")
    assert heated(context, trace("python_function", *names)) == [["pkg.Net.forward"], [], []]


def test_every_row_is_listed_with_what_became_of_it(context):
    observation = heat_map(parse_profile(TABLE, "cpu_op.csv"), context)
    rows = read_table(observation.files["heat_map.csv"])
    assert [(row["name"], row["status"], row["total_ms"], row["own_percent"], row["line"]) for row in rows] == [
        ("scale", "drawn", "6.0", "60.0", "2"),
        ("shift", "not traced", "3.0", "30.0", "90"),
        ("Scale", "unmatched", "1.0", "10.0", ""),
    ]
    assert observation.summary == "cpu_op.csv: 1 drawn, 1 not traced, 1 unmatched"


def test_the_page_opens_what_it_counts_and_shows_the_time_on_the_chain(context, browse):
    page = browse(heat_map(parse_profile(TABLE, "cpu_op.csv"), context).files["heat_map.html"])
    page.click("h1 >> text=1 drawn")
    assert column(page) == ["scale"]
    open_tab(page, "overview")
    page.get_by_role("link", name="shift").click()
    assert cited(page) == ["source line 90"]
    open_tab(page, "chains")
    page.locator(".node", has_text="6.0 ms").click()
    assert "scale: 6.0 ms in 3 calls" in page.inner_text("#panel")
