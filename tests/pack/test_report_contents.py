"""What the report says, as far as that needs no browser."""

import re

import pytest
from msgspec.structs import replace
from reports import COMMIT, LEAK, LINKED, many_findings, page_of
from sketch import context_of, sketch

from valhalla_audit.model.chain import Node
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.operators import Registration
from valhalla_audit.model.reach import Context, KernelReach, Paths, Reach
from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.links import Links
from valhalla_audit.pack.page.words import Verbatim, with_code
from valhalla_audit.pack.report.element_types import element_types
from valhalla_audit.pack.report.support import support_table
from valhalla_audit.templates.kernels import Dtype
from valhalla_audit.templates.plan import Plan
from valhalla_audit.templates.registries import Backend


@pytest.mark.parametrize(
    ("fields", "tone", "words"),
    [
        ({"findings": [LEAK]}, "bad", "1 violation found, 1 with high confidence"),
        ({"findings": [replace(LEAK, confidence="medium")]}, "unsure", "1 violation found, 0 with high confidence"),
        ({"findings": [replace(LEAK, verdict="unknown")]}, "unsure", "what was read; 1 check left unknown"),
        ({"findings": [replace(LEAK, waiver="known")]}, "good", "in what was read, apart from 1 waived"),
        ({"coverage": [Coverage("src/core.cc", "partial", "line 3")]}, "unsure", "No violation found in what was read"),
        ({"coverage": [Coverage("a.mm", "skipped", "Objective-C++ is not analysed")]}, "unsure", "in what was read"),
    ],
)
def test_the_verdict_says_no_more_than_is_known(tmp_path, fields, tone, words):
    found = re.search(r'<h1 class="(\w+)">(.*)</h1>', page_of(tmp_path, **fields).decode())
    assert found[1] == tone
    assert re.sub("<.*?>", "", found[2]).endswith(words)


def test_the_worst_findings_are_confident_ones_of_each_rule_in_turn(tmp_path):
    doubtful = replace(LEAK, rule="guess", confidence="low", fingerprint="doubtful")
    waived = replace(LEAK, rule="old", waiver="known", fingerprint="waived")
    findings = [doubtful, waived, *sorted(many_findings(9), key=lambda each: each.rule)]
    findings.append(replace(LEAK, rule="race", fingerprint="reached", api_count=9))
    cards = re.findall(r'class="card \w+" href="#findings\?row=(\w+)"', page_of(tmp_path, findings=findings).decode())
    assert cards == ["reached", "f2", "f0", "f5"]


def test_the_same_audit_in_another_folder_gives_the_same_bytes(tmp_path):
    fields = {"chains": [sketch("api/python > run")], "findings": many_findings(5)}
    assert page_of(tmp_path / "a", **fields) == page_of(tmp_path / "b", **fields)


def test_backticks_become_code_only_in_pairs():
    assert with_code("`a` and `b` or ` c") == [Verbatim("a"), " and ", Verbatim("b"), " or ` c"]


@pytest.mark.parametrize(
    ("base", "commit", "path", "reason"),
    [
        (LINKED.link_base, COMMIT, "a.cc", ""),
        (LINKED.link_base, COMMIT, "edited.cc", "differs from the commit"),
        (LINKED.link_base, COMMIT, "sub/a.cc", "in a submodule"),
        (LINKED.link_base, "", "a.cc", "no commit"),
        ("", COMMIT, "a.cc", "sets no `link_base`"),
        ("nonsense", COMMIT, "a.cc", "not the web address"),
    ],
)
def test_a_file_has_a_link_or_a_reason(base, commit, path, reason):
    links = Links(base, Revision(commit=commit, differing=("edited.cc",)), ["sub"])
    assert reason in links.why_none(path)
    assert bool(links.why_none(path)) == bool(reason) != bool(links.to_file(path))


def test_a_registered_function_has_the_types_of_the_kernels_that_it_alone_launches():
    spots = {"sole": 1, "both": 2, "typed": 3}
    kinds = {"own": ("float16",), "half": ("bfloat16",), "shared": ("int8",), "foreign": ("bool",)}
    calls = {"sole": ["helper"], "helper": ["own", "helper", "op"], "op": ["foreign"], "both": ["half", "shared"]}
    calls["typed"] = ["shared"]
    names = [*spots, *kinds, "helper", "op"]
    roles = {"helper": "cpp", "op": "registry"}
    nodes = [
        Node(name, name, roles.get(name, "kernel"), "a.cu", line, line, dtypes=kinds.get(name, ()))
        for line, name in enumerate(names, 1)
    ]
    contexts = [Context(at, (), tuple(map(names.index, calls.get(name, [])))) for at, name in enumerate(names)]
    own = {3: ("float32",), 99: ("int32",)}
    kernels = [KernelReach(kernel="k", path="a.cu", line=line, dtypes=own[line]) for line in own]
    registered = [("a.cu", line) for line in (*spots.values(), 99)]
    types = element_types(
        Reach([], kernels, Paths(nodes, [], contexts)), registered, ["float16", "bfloat16", "float32"]
    )
    assert types[registered[0]] == {"float16"}
    assert [types[spot] ^ {"unknown types"} for spot in registered[1:]] == [{"bfloat16"}, {"float32"}, {"int32"}]


def test_support_tells_what_is_missing_from_what_is_not_known(tmp_path):
    def row(operator, backend, line=0, **fields):
        place = {"path": "src/core.cc", "line": 1, "kernel_path": "src/core.cc" * bool(line), "kernel_line": line}
        return Registration(operator=operator, backend=backend, registry="R", **place, **fields)

    operators = [
        row("Add", "cpu", 1, no_kernel_on="npu"),
        row("Add", "gpu", 2, no_kernel_on="npu"),
        row("Mul", "cpu", 2, no_kernel_on="gpu npu"),
        row("Mul", "cpu", no_kernel_on="gpu npu"),
        row("Mul", "gpu", 1, variant="sparse", no_kernel_on="gpu npu"),
        row("Neg", "any", 1),
        row("Tan", "", purpose="definition", no_kernel_on="cpu gpu npu"),
        row("a device, not an operator", "cpu"),
    ]
    types = {1: ("float16", "float32"), 2: ("float32",)}
    reach = Reach(kernels=[KernelReach(kernel="k", path="src/core.cc", line=n, dtypes=types[n]) for n in types])
    backends = tuple(Backend(id=each) for each in ("cpu", "gpu", "npu"))
    dtypes = tuple(Dtype(id=each, names=(), floating=True) for each in types[1])
    plan = Plan(settings=replace(Plan().settings, backend=backends, dtype=dtypes))
    table = support_table(context_of(tmp_path, plan=plan, operators=operators, reach=reach))
    assert table.columns == ("operator", "on_cpu", "on_gpu")
    assert list(zip(*map(table.values, (*table.columns, "no_kernel_on", "types_not_seen")), strict=True)) == [
        ("Add", ("float16", "float32"), ("float32",), (), ("float16 on gpu",)),
        ("Mul", ("float32", "unknown types"), ("special cases only",), ("gpu",), ()),
        ("Neg", ("shared kernel",), ("shared kernel",), (), ()),
        ("Tan", ("no kernel",), ("no kernel",), ("cpu", "gpu"), ()),
    ]
