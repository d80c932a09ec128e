import random

import pytest

from valhalla_audit.cite.citations import CitedCall, File
from valhalla_audit.cite.document import citations_in


def texts(document, kind=object):
    return [citation.text for citation in citations_in(document) if isinstance(citation, kind)]


@pytest.mark.parametrize(
    ("document", "cited"),
    [
        ("See src/pool.cc:12, or pool.h.", ["src/pool.cc:12", "pool.h"]),
        (
            "内存由MemoryPool::Acquire分配，见src/pool.cc:12和slab.nn.Dense。",
            ["MemoryPool::Acquire", "src/pool.cc:12", "slab.nn.Dense"],
        ),
        ("宏ENABLE_NPU控制deviceMalloc", ["ENABLE_NPU", "deviceMalloc"]),
        ("`Init` and Reset() and **pool.cc** and Init", ["Init", "Reset", "pool.cc"]),
        ("`Pool<T>::~Pool` in `docs/内存 池.md`", ["Pool<T>::~Pool", "docs/内存 池.md"]),
        ("`g++ src/a.cc src/b.cc`", ["src/a.cc", "src/b.cc"]),
        ("Load/StoreValue is in `src/io/`", ["StoreValue", "src/io/"]),
        ("https://example.org/src/pool.cc and some_one@example.org", []),
        ("`device*` and OPTION_<name>", []),
        ("```cpp\nMyType my_value = ns::Make();\n```\nAfterBlock", ["ns::Make", "AfterBlock"]),
    ],
)
def test_what_is_a_citation(document, cited):
    assert texts(document) == cited


@pytest.mark.parametrize(
    "written",
    [
        "src/a.cc:10-20",
        "src/a.cc：10~20",
        "src\\a.cc#L10-L20",
        "`src/a.cc` (lines 10 to 20)",
        "src/a.cc第10-20行",
        "`src/a.cc` 的第 10 至 20 行",
        "[the loop](src/a.cc#L10-L20)",
    ],
)
def test_the_ways_to_write_lines(written):
    (file,) = citations_in(written)
    assert (file.path, file.line, file.end_line) == ("src/a.cc", 10, 20)


@pytest.mark.parametrize(
    ("document", "arrows"),
    [
        ("`A::f()` → `B::g(x, y)` → `h`", ["A::f → B::g", "B::g → h"]),
        ("先RunOp→LaunchKernel再返回", ["RunOp → LaunchKernel"]),
        ("RunOp -> LaunchKernel", ["RunOp → LaunchKernel"]),
        ("Pool::Grow->deviceMalloc", ["Pool::Grow → deviceMalloc"]),
        ("memory_pool->GrowBy()", []),
        ("input -> output", []),
    ],
)
def test_arrows(document, arrows):
    assert texts(document, CitedCall) == arrows


def test_each_place_takes_the_name_beside_it():
    files = [each for each in citations_in("`Grow` (a.cc:1) calls `Take` (b.cc:2)") if isinstance(each, File)]
    assert [([name.text for name in file.subjects], file.attached) for file in files] == [
        (["Grow"], True),
        (["Take"], True),
    ]


def test_any_text_is_read_and_each_citation_lies_on_its_line():
    chance = random.Random(0)
    pieces = [*"`*/\\.:()[]<>→ \n#-_中\0", "a.cc", "::", "](", "12", "FooBar", "```", "->", "第", "行", "9" * 30, "%ff"]
    for _ in range(3000):
        document = "".join(chance.choices(pieces, k=chance.randrange(25)))
        lines = document.split("\n")
        for citation in citations_in(document):
            assert 0 <= citation.start < citation.end <= len(lines[citation.document_line - 1])
