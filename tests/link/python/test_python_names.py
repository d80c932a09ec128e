"""Imports, scopes and the layout of packages."""

import pytest
from support import audit, check_trace, edges, project, trace

from valhalla_audit.link.python.layout import import_names

TREES = {
    "re-exports and aliases": """
        --- app.py
        import shop.till as till
        from shop import sell as vend
        def main():
            vend()
            till.count()
        --- shop/__init__.py
        from .sales import sell
        --- shop/sales.py
        def sell(): ...   # reaches
        def count(): ...
        --- shop/till.py
        def count(): ...  # reaches
    """,
    "star imports honour __all__ and their order": """
        --- app.py
        from early import *
        from late import *
        def main():
            shown(); hidden(); added(); _private()
        --- early.py
        def shown(): ...
        def hidden(): ...  # reaches
        def _private(): ...
        --- late.py
        import extra
        from extra import *
        __all__ = ["shown"]
        __all__.extend(extra.__all__)
        def shown(): ...   # reaches
        def hidden(): ...
        --- extra.py
        __all__ = []
        __all__ += ["added"]
        def added(): ...   # reaches
    """,
    "a namespace copied in a loop": """
        --- app.py
        import tools
        for name in dir(tools):
            globals()[name] = getattr(tools, name)
        def main():
            saw()
        --- tools.py
        def saw(): ...  # reaches
    """,
    "modules that import one another": """
        --- app.py
        from ring import first
        def main():
            first()
        --- ring/__init__.py
        from . import left
        from .left import *
        --- ring/left.py
        from ring import right
        def first():  # reaches
            right.second()
        --- ring/right.py
        from .left import *
        def second(): ...  # reaches
    """,
    "either arm of a guarded import": """
        --- app.py
        try:
            from fast import solve
        except ImportError:
            from slow import solve
        def main():
            solve()
        --- fast.py
        def solve(): ...  # reaches
        --- slow.py
        def solve(): ...  # reaches
    """,
    "the last binding wins": """
        --- app.py
        def step(): ...
        def step(): ...   # reaches
        def other(): ...  # reaches
        def unused(): ...
        def main():
            chosen = unused
            chosen = other
            chosen()
            step()
    """,
    "parameters and loop variables hide globals": """
        --- app.py
        def job(): ...
        def each(): ...
        def caught(): ...
        def main(job, jobs):
            job()
            [each() for each in jobs]
            match jobs:
                case [caught]: caught()
    """,
    "a class's body is no enclosing scope": """
        --- app.py
        def help(): ...  # reaches
        class Desk:
            def help(self): ...
            def ask(self):  # reaches
                help()
        def main():
            Desk.ask(None)
    """,
    "globals and cells that other functions set": """
        --- app.py
        _engine = None
        def start():
            global _engine
            _engine = ignite
        def ignite(): ...  # reaches
        def stall(): ...   # reaches
        def main():
            later = None
            def choose():
                nonlocal later
                later = stall
            later()
            _engine()
    """,
    "a value carried round a loop": """
        --- app.py
        def first(): ...   # reaches
        def second(): ...  # reaches
        def main(rows):
            step = first
            for _ in rows:
                step()
                step = second
    """,
    "a branch that returns binds nothing afterwards": """
        --- app.py
        def kept(): ...  # reaches
        def gone(): ...
        def main(flag):
            if flag:
                step = gone
                return step
            else:
                step = kept
            if (again := step) is not None:
                again()
    """,
    "a src layout beside a folder of the package's name": """
        --- app.py
        from kit.core import run
        def main():
            run()
        --- kit/python/kit/__init__.py
        --- kit/python/kit/core.py
        def run(): ...  # reaches
        --- kit/core.py
        def run(): ...
    """,
    "a namespace package": """
        --- app.py
        import corp.maps.tiles
        def main():
            corp.maps.tiles.draw()
        --- src/corp/maps/tiles.py
        def draw(): ...  # reaches
    """,
    "a script's module is not importable from elsewhere": """
        --- app.py
        import json, yaml
        def main():
            json.dumps(1); yaml.load(1)
        --- docs/tools/yaml.py
        def load(x): ...
        --- kit/__init__.py
        --- kit/json.py
        def dumps(x): ...
    """,
    "a module's __getattr__": """
        --- app.py
        import lazy
        def main():
            lazy.heavy()
        --- lazy.py
        import importlib
        def __getattr__(name):  # reaches
            return getattr(importlib.import_module("real"), name)
        --- real.py
        def heavy(): ...  # reaches
        def light(): ...
    """,
}


@pytest.mark.parametrize("sketch", TREES.values(), ids=TREES)
def test_names_resolve_as_python_binds_them(tmp_path, sketch):
    check_trace(tmp_path, sketch, "app.main")


def test_an_alias_is_shown_by_the_line_that_spells_the_real_name(tmp_path):
    chain = trace(tmp_path, TREES["re-exports and aliases"], "app.main")
    edge = edges(chain)["app.main", "shop.sales.sell"]
    assert (edge.token, edge.confidence, [(step.path, step.line) for step in edge.via]) == (
        "vend",
        "exact",
        [("app.py", 2)],
    )


def test_a_secondary_folder_loses_a_tie(tmp_path):
    sketch = """
        --- valhalla.toml
        secondary = ["/a_old/"]
        --- tools/app.py
        import kit
        def main():
            kit.run()
        --- a_old/kit/__init__.py
        def run(): ...
        --- new/kit/__init__.py
        def run(): ...  # reaches
    """
    check_trace(tmp_path, sketch, "app.main")


def test_a_source_that_is_a_package_takes_its_name_from_its_own_imports(tmp_path):
    sketch = """
        --- __init__.py
        from big.kit.core import run
        --- core.py
        from big.kit import parts
        from big.other import far
        def run():
            parts.fit(); far()
        --- parts.py
        def fit(): ...  # reaches
    """
    chain = check_trace(tmp_path, sketch, "big.kit.run")
    assert [(stop.name, stop.reason) for stop in chain.stops] == [("big.other.far", "external")]


@pytest.mark.parametrize(
    ("file", "reason", "word"),
    [
        ("kit/_fast.rs", "external", "Rust"),
        ("kit/_fast.pyi", "external", "no binding"),
    ],
)
def test_a_module_that_the_build_makes_is_a_named_stop(tmp_path, file, reason, word):
    sketch = f"""
        --- kit/__init__.py
        from . import _fast
        def main():
            _fast.solve()
        --- {file}
        def solve(): ...
    """
    (stop,) = check_trace(tmp_path, sketch, "kit.main").stops
    assert (stop.name, stop.reason) == ("kit._fast.solve", reason)
    assert word in stop.detail


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("from . import _core", "kit.sub._core"),
        ("from .._core.inner import thing", "kit._core"),
        ("import kit._core as c", "kit._core"),
        ("from _core import *", "_core"),
    ],
)
def test_an_extension_is_named_as_the_tree_imports_it(tmp_path, line, name):
    sketch = f"--- src/kit/__init__.py\n--- src/kit/sub/__init__.py\n{line}\n"
    with project(tmp_path, sketch) as opened:
        assert import_names(opened.index, "_core") == [name]


def test_an_extension_is_named_by_its_stub_before_a_python_module_of_that_name(tmp_path):
    sketch = """
        --- kit/__init__.py
        from .util._core import a
        from .util._core import b
        --- kit/_core.pyi
        --- kit/util/_core.py
    """
    with project(tmp_path, sketch) as opened:
        assert import_names(opened.index, "_core") == ["kit._core", "kit.util._core"]


@pytest.mark.parametrize("names", ["Engine", "*"])
def test_a_lazy_package_has_the_names_that_it_shows_to_type_checkers(tmp_path, names):
    sketch = f"""--- kit/__init__.py
import sys, typing, lazy
if typing.TYPE_CHECKING:
    from kit.engine import {names}
else:
    sys.modules[__name__] = lazy.Module(__name__)
--- kit/engine.py
class Engine:
    def run(self): ...
--- kit/app.py
from kit import Engine
def main(): Engine().run()
"""
    chain = trace(tmp_path / "traced", sketch, "kit.app.main")
    assert "kit.engine.Engine.run" in {node.name for node in chain.nodes}
    assert {edge.confidence for edge in chain.edges} == {"possible"}
    assert "kit.Engine.run" in {row.python_name for row in audit(tmp_path / "audited", sketch).reach.apis}
