"""What a name means as an entry, the reverse search, and answers that do not depend on earlier questions."""

import random

import pytest
from support import edges, project, trace

from valhalla_audit.graph.apis import public_apis
from valhalla_audit.pipeline.locating import locate

SHOP = """
    --- shop/__init__.py
    from .till import Till, total as add_up
    from os.path import join
    --- shop/till.py
    def total(rows, tax: float = 0.2) -> float: return _round(rows)
    def _round(x): return x
    def apply(step): step()
    def discount(): ...
    def sale(): apply(discount)
    class Drawer:
        def open(self): self.ring()
        def ring(self): ...
    class Till(Drawer):
        def __init__(self, cash): ...
        def ring(self): ...
    --- shop/stock.py
    from shop import add_up as worth
    def total(): worth([])
    def even(n): return odd(n) or total
    def odd(n): return even(n) or worth
    def third(n): return odd(n)()
    def fourth(n): return even(n)()
    print(total())
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    with project(tmp_path_factory.mktemp("shop"), SHOP) as opened:
        yield opened.linker.python


@pytest.mark.parametrize(
    ("name", "meanings"),
    [
        ("shop.add_up", ["shop.till.total"]),
        ("add_up", ["shop.till.total"]),
        ("till.total", ["shop.till.total"]),
        ("total", ["shop.stock.total", "shop.till.total"]),
        ("Till.open", ["shop.till.Drawer.open"]),
        ("shop.stock", ["shop.stock"]),
        ("stock", ["shop.stock"]),
        ("shop.join", []),
        ("shop.nothing", []),
        ("shop..till", []),
        ("", []),
    ],
)
def test_a_name_means_what_an_import_or_a_suffix_gives(python, name, meanings):
    assert [frame.symbol.name for frame in python.entries(name)] == meanings


def test_an_inherited_method_runs_on_the_class_that_was_named(python):
    (frame,) = python.entries("shop.Till.open")
    assert [edge.target.symbol.name for edge in frame.expand().edges] == ["shop.till.Till.ring"]


def test_a_line_means_the_innermost_definition(python):
    assert [python.at("shop/till.py", line).symbol.name for line in (6, 7)] == [
        "shop.till.Drawer",
        "shop.till.Drawer.open",
    ]
    assert python.at("shop/stock.py", 7).symbol.name == "shop.stock"
    assert python.at("shop/stock.py", 99) is None


def test_a_near_miss_suggests_the_public_name(python):
    assert python.names_like("shop.Til")[0] == "shop.Till"


def test_public_callables_come_shallowest_first_and_once(tmp_path):
    with project(tmp_path, SHOP) as opened:
        public = {api.name: api.aliases for api in public_apis(opened.linker)}
    assert list(public.items())[:2] == [("shop.Till", ("shop.till.Till",)), ("shop.add_up", ("shop.till.total",))]
    assert "shop.Till.ring" in public
    assert not {"shop.till.total", "shop.till._round", "shop.join"} & set(public)


def test_signatures_are_as_written(python):
    assert [python.signature(*python.entries(name)) for name in ("add_up", "shop.Till")] == [
        "shop.till.total(rows, tax: float = 0.2) -> float",
        "shop.till.Till(self, cash)",
    ]


@pytest.mark.parametrize(
    ("callee", "caller"),
    [
        ("shop.till.total", "shop.stock.total"),
        ("shop.stock.total", "shop.stock"),
        ("shop.till.discount", "shop.till.apply"),
        ("shop.till.Till.ring", "shop.till.Drawer.open"),
        ("shop.till.Till.__init__", "shop.till.Till"),
    ],
)
def test_callers_are_found_through_aliases_arguments_and_inheritance(tmp_path, callee, caller):
    assert (caller, callee) in edges(trace(tmp_path, SHOP, callee, callers=True))


def test_mutually_recursive_functions_expand_alike_in_any_order(tmp_path):
    def expansions(seed):
        order = random.Random(seed).sample(["even", "odd", "third", "fourth"], 4)
        with project(tmp_path, SHOP) as opened:
            found = {name: opened.linker.python.entries(name)[0].expand() for name in order}
        return {
            name: ([(edge.target.symbol, edge.via) for edge in each.edges], each.stops) for name, each in found.items()
        }

    first = expansions(0)
    assert {symbol.name for symbol, _ in first["third"][0]} == {"shop.stock.odd", "shop.stock.total", "shop.till.total"}
    assert all(expansions(seed) == first for seed in range(1, 6))


@pytest.mark.parametrize("name", ["kit.build.Local.kernel", "build.Local.kernel"])
def test_a_definition_inside_a_function_is_found_by_the_name_that_chains_give_it(tmp_path, name):
    sketch = "--- kit.py\ndef build():\n    class Local:\n        def kernel(self): ...\n    return Local\n"
    with project(tmp_path, sketch) as opened:
        assert [(hit.name, hit.line) for hit in locate(opened, name)] == [("kit.build.Local.kernel", 3)]
