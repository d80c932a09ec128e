from textwrap import dedent

import msgspec
import pytest

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import extract, keys, lower_function
from valhalla_audit.facts.python.walk import definitions, descendants, dotted


def facts_of(source):
    facts, gaps = extract(dedent(source).encode())
    return msgspec.msgpack.decode(msgspec.msgpack.encode(facts), type=py.PythonFacts), gaps


def test_keys_name_functions_classes_and_methods_but_not_docstring_lines():
    facts, gaps = facts_of('''
        class Oven:
            """
            def decoy(): pass
            """
            def heat(self): pass
        if fast:
            async def bake(): pass
    ''')
    assert (list(keys(facts)), gaps) == (["Oven", "bake", "heat"], [])


def test_keys_mark_what_the_top_level_changes_elsewhere():
    facts, _ = facts_of("""
        Oven.heat = fast
        setattr(Oven, "cool", slow)
        @recipes.register("pie")
        class Pie(food.Dish):
            def bake(self): self.done = finish()
    """)
    marks = {key for key in keys(facts) if key.startswith("#")}
    assert {"#sets:heat", "#sets:cool", "#calls:register", "#extends:Dish"} <= marks
    assert not {"#sets:done", "#calls:finish"} & marks


def test_each_imported_name_stands_on_its_own_line():
    facts, _ = facts_of("import a.b as c\nfrom ..d import (e,\n  f as g)\nfrom . import *\n")
    assert [msgspec.structs.astuple(each)[:5] for each in facts.body] == [
        ("a.b", 0, "", "c", 1),
        ("d", 2, "e", "", 2),
        ("d", 2, "f", "g", 3),
        ("", 1, "*", "", 4),
    ]


def test_a_method_lowered_on_demand_keeps_the_lines_of_its_file():
    text = "# 注\nclass A:\n  @m\n  def f(self, a: int = 1, *rest, b, **more) -> B:\n    (x\n .y(a))\n".encode()
    definition = dict(definitions(extract(text)[0].body))["A.f"]
    function = lower_function(text, definition)
    assert definition.line == 4
    assert function.header == "(self, a: int = 1, *rest, b, **more) -> B"
    assert [each.kind for each in function.parameters] == ["positional", "positional", "*", "keyword", "**"]
    calls = [node for node in descendants(function.body) if isinstance(node, py.Call)]
    assert [(dotted(call.function), call.line) for call in calls] == [("x.y", 6)]


@pytest.mark.parametrize(
    "source",
    [
        "with a as b, (f() as c): pass",
        "x = [*f(), 1]",
        "x = [y for y in z if f()]",
        "x = f'{f()!r}'",
        "x = a < b <= f()",
        "x[1:f()] += 1",
        "match x:\n  case A(b=c) if f(): pass",
        "try: pass\nexcept (A, B) as e: f()",
        "assert x, f()",
        "while (y := f()): pass",
    ],
)
def test_no_construct_hides_a_call(source):
    facts, gaps = facts_of(source)
    assert not gaps
    assert [dotted(node.function) for node in descendants(facts.body) if isinstance(node, py.Call)] == ["f"]


@pytest.mark.parametrize(
    "source",
    [
        "x = " + "[" * 5000 + "]" * 5000,
        "x = a" + ".b()" * 5000,
        "x = " + " + ".join("a" * 5000),
        "x = " + "9" * 5000,
        "x = " + "y = " * 5000 + "1",
        "".join(" " * depth + "if a:\n" for depth in range(150)) + " " * 150 + "pass",
    ],
    ids=["brackets", "chain", "sum", "digits", "targets", "blocks"],
)
def test_extreme_nesting_leaves_the_rest_of_the_file_readable(source):
    assert "after" in keys(facts_of(source + "\ndef after(): pass\n")[0])


def test_indentation_past_any_interpreters_limit_is_a_gap():
    _, gaps = facts_of("".join(" " * depth + "if 'a':\n" for depth in range(2000)))
    assert [gap.reason for gap in gaps] == ["nested too deeply"]


def test_a_syntax_error_is_a_gap_and_its_neighbours_are_kept():
    facts, gaps = facts_of("def before(): pass\nx = 1 $ 2\ndef after(): pass\n")
    assert [(gap.line, gap.end_line) for gap in gaps] == [(2, 2)]
    assert list(keys(facts)) == ["after", "before"]
