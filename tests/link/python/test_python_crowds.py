"""How many other files have a name changes no answer."""

import pytest
from support import check_trace, project, trace

from valhalla_audit.link.python.interpreter.contexts import MAX_INNER_TABLES
from valhalla_audit.link.python.interpreter.core import EFFORTS
from valhalla_audit.link.python.interpreter.heap import MAX_CIRCULAR_FILLS


def crowd(count, text, folder="a"):
    return "".join(f"--- {folder}{number:03}.py\n{text}\n" for number in range(count))


def test_the_overrides_of_an_abstract_method_are_found_among_namesakes(tmp_path):
    sketch = """--- app.py
class Job:
    def run(self): raise NotImplementedError  # reaches
    def start(self): self.run()
--- jobs.py
from app import Job
class Backup(Job):
    def run(self): return 1  # reaches
"""
    chain = check_trace(tmp_path, sketch + crowd(45, "class Other:\n    def run(self): ..."), "app.Job.start")
    assert not chain.stops


def test_an_override_is_a_stop_however_far_it_lies(tmp_path):
    sketch = """--- app.py
class Job:
    def run(self): return 1  # reaches
    def start(self): self.run()
class Nightly(Job): ...
--- jobs.py
from app import Nightly as Base
class Backup(Base):
    def run(self): ...
"""
    others = crowd(10, "class Job: ...\nclass Other(Job):\n    def run(self): ...")
    (stop,) = check_trace(tmp_path, sketch + others, "app.Job.start").stops
    assert [each.note for each in stop.candidates] == ["jobs.Backup.run"]


def test_what_top_level_code_stores_is_found_among_namesakes(tmp_path):
    sketch = """--- app.py
class Job: ...
def main(): Job.hook()
--- patch.py
from app import Job
def hook(): ...  # reaches
Job.hook = hook
"""
    check_trace(tmp_path, sketch + crowd(301, "other.hook = 1"), "app.main")


def test_a_method_added_to_a_bound_class_is_found_among_namesakes(tmp_path):
    sketch = """--- core.cpp
struct Tape {};
PYBIND11_MODULE(_core, m) { py::class_<Tape>(m, "Tape"); }
--- more.py
from _core import Tape
def extends(native):
    def copy(cls):
        for name, member in vars(cls).items():
            setattr(native, name, member)
    return copy
@extends(Tape)
class More:
    def trim(self): ...  # reaches
def main(tape: Tape): tape.trim()
"""
    check_trace(tmp_path, sketch + crowd(10, "def trim(): ..."), "more.main")


def test_comments_do_not_hide_the_import_that_names_an_extension(tmp_path):
    sketch = """--- core.cpp
PYBIND11_MODULE(_core, m) { m.def("f", [] {}); }
--- kit/__init__.py
from . import _core
"""
    with project(tmp_path, sketch + crowd(45, "# _core")) as opened:
        assert [row.python_name for row in opened.linker.bindings()] == ["kit._core.f"]


def test_empty_modules_do_not_hide_the_name_of_the_source(tmp_path):
    sketch = (
        "--- __init__.py\n--- util.py\ndef f(): ...  # reaches\n--- z.py\nimport kit.util\ndef main(): kit.util.f()\n"
    )
    assert check_trace(tmp_path, sketch + crowd(45, ""), "main").entry.endswith("main")


@pytest.mark.parametrize("is_past", [False, True])
def test_a_choice_of_tables_that_hold_too_many_others_is_a_stop(tmp_path, is_past):
    count = MAX_INNER_TABLES // 2 + is_past
    rows = {name: ", ".join(f'"k{at}": [{name}]' for at in range(count)) for name in ("first", "second")}
    sketch = f"""--- app.py
def first(): ...
def second(): ...
def choose(flag):
    if flag:
        return {{{rows["first"]}}}
    return {{{rows["second"]}}}
def run(flag):
    choose(flag)["k1"][0]()
"""
    chain = trace(tmp_path, sketch, "app.run")
    reached = {node.line for node in chain.nodes} & {1, 2}
    assert (reached, [stop.reason for stop in chain.stops]) == ((set(), ["dynamic"]) if is_past else ({1, 2}, []))


@pytest.mark.parametrize("is_past", [False, True])
def test_a_container_that_is_filled_from_itself_many_times_keeps_only_its_first_items(tmp_path, is_past):
    fills = "".join(f"    table[key] = table[key] or later{at}\n" for at in range(MAX_CIRCULAR_FILLS + is_past))
    later = "".join(f"def later{at}(): ...\n" for at in range(MAX_CIRCULAR_FILLS + 1))
    sketch = (
        f"--- app.py\ndef first(): ...\n{later}def run(key):\n    table = {{'a': first}}\n{fills}    table[key]()\n"
    )
    chain = trace(tmp_path, sketch, "app.run")
    names = {node.name for node in chain.nodes}
    assert ("app.first" in names, "app.later0" in names, bool(chain.stops)) == (True, not is_past, True)


def test_what_an_algebraic_object_was_built_from_is_not_known(tmp_path):
    operators = "".join(f"    def __{name}__(self, other): return self\n" for name in ("add", "sub", "mul"))
    sketch = f"""--- app.py
class Term:
    def __init__(self, rule): self.rule = rule
{operators}def simplify(): ...
def run(): Term(simplify).rule()
"""
    assert [stop.reason for stop in trace(tmp_path, sketch, "app.run").stops] == ["dynamic"]


def test_a_walk_down_the_members_of_an_outside_object_has_few_contexts(tmp_path):
    sketch = """--- app.py
import outside
def visit(): ...
def walk(node):
    node.show()
    visit()
    walk(node.left)
    walk(node.right)
    walk(node.parent)
def main(): walk(outside.root)
"""
    with project(tmp_path, sketch) as opened:
        graph = opened.graph.calls
        assert len(graph.nodes) < 10


def test_an_outside_function_is_still_known_after_it_was_passed_on(tmp_path):
    sketch = """--- app.py
import outside
def inner(f): f()
def outer(f): inner(f)
def main(): outer(outside.tools.run)
"""
    (stop,) = trace(tmp_path, sketch, "app.main").stops
    assert (stop.reason, stop.line) == ("external", 2)


@pytest.mark.parametrize("is_past", [False, True])
def test_a_result_that_needs_too_many_functions_is_a_stop(tmp_path, is_past):
    count = EFFORTS[0].functions * 2 if is_past else EFFORTS[0].functions // 2
    sources = "".join(f"def source{at}(): return work\n" for at in range(count))
    choices = "".join(f"    if key == {at + 100}: return source{at}()\n" for at in range(count))
    sketch = f"--- app.py\ndef work(): ...\n{sources}def choose(key):\n{choices}def run(key): choose(key)()\n"
    chain = trace(tmp_path, sketch, "app.run")
    is_reached = "app.work" in {node.name for node in chain.nodes}
    assert (is_reached, [stop.reason for stop in chain.stops]) == ((False, ["budget"]) if is_past else (True, []))
