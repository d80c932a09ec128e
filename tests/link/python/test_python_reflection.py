"""Calls through an object's class, and through names that are computed."""

import pytest
from support import edges, trace


@pytest.mark.parametrize("spelling", ["{}.__class__", "type({})"])
def test_the_class_of_an_object_is_proved_by_the_line_that_built_it(tmp_path, spelling):
    sketch = f"""
    --- m.py
    class Box: ...
    made = Box()
    def again(): return {spelling.format("made")}()
    """
    edge = edges(trace(tmp_path, sketch, "m.again"))["m.again", "m.Box"]
    assert edge.confidence == "exact"
    assert edge.via[-1].line == 2


@pytest.mark.parametrize("spelling", ["self.__class__", "type(self)"])
def test_the_class_of_self_may_be_an_subclass(tmp_path, spelling):
    sketch = f"""
    --- m.py
    class Box:
        def copy(self): return {spelling}()
    """
    assert edges(trace(tmp_path, sketch, "m.Box.copy"))["m.Box.copy", "m.Box"].confidence == "possible"


def test_one_of_several_names_gives_a_possible_edge(tmp_path):
    sketch = """
    --- m.py
    class Box:
        @property
        def width(self): ...
        @property
        def height(self): ...
    def side(wide): return getattr(Box(), "width" if wide else "height")
    """
    assert edges(trace(tmp_path, sketch, "m.side"))["m.side", "m.Box.width"].confidence == "possible"


def test_inspecting_a_foreign_type_makes_no_new_contexts(tmp_path):
    sketch = """
    --- m.py
    def walk(kind):
        kind.describe()
        walk(kind.__origin__)
        walk(kind.__value__)
    def main(): walk(list)
    """
    chain = trace(tmp_path, sketch, "m.main")
    assert not [stop.name for stop in chain.stops if "__origin__" in stop.name or stop.reason == "budget"]
