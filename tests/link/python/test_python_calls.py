"""Functions as values: arguments, returns, containers, decorators and registries."""

import pytest
from support import check_trace, edges, trace

TREES = {
    "an argument belongs to its own call": """
        --- app.py
        def apply(step): step()  # reaches
        def mine(): ...  # reaches
        def theirs(): ...
        def other(): apply(theirs)
        def main():
            apply(mine)
    """,
    "starred and keyword arguments": """
        --- app.py
        def first(): ...
        def second(): ...  # reaches
        def third(): ...   # reaches
        def inner(a, b, *, c=first): b(); c()  # reaches
        def outer(*args, **kwargs): inner(*args, **kwargs)  # reaches
        def main():
            outer(first, second, c=third)
    """,
    "positions survive slices and a choice of tuples": """
        --- app.py
        def skipped(): ...
        def head(): ...  # reaches
        def other(): ...  # reaches
        def tail(): ...
        def inner(step, data=None): step()  # reaches
        def outer(*args): inner(*args[1:])  # reaches
        def main(flag):
            outer(skipped, head, tail)
            inner(*((head, tail) if flag else (other,)))
    """,
    "closures, lambdas and partials": """
        --- app.py
        from functools import partial
        def work(): ...  # reaches
        def rest(): ...  # reaches
        def run(step): step()  # reaches
        def make(step):  # reaches
            def never(): rest()
            return lambda: step()  # reaches
        def main():
            make(work)()
            partial(run.__call__, rest)()
    """,
    "a constant key picks one row": """
        --- app.py
        def add(): ...  # reaches
        def sub(): ...
        def mul(): ...  # reaches
        TABLE = {"add": add, "sub": sub}
        TABLE["mul"] = mul
        def run(name): TABLE[name]()  # reaches
        def main():
            run("add")
            TABLE.get("mul")()
    """,
    "lists filled and walked": """
        --- app.py
        def wash(): ...  # reaches
        def dry(): ...   # reaches
        def fold(): ...  # reaches
        def label(): ...
        class Line:
            def __init__(self):
                self.steps = []
                self.steps.append((label, fold))
        line = Line()
        def main():
            steps = [wash]
            steps.extend([dry])
            for _, step in enumerate(steps):
                step()
            [step() for _, step in line.steps]
    """,
    "a list that is reordered loses its positions": """
        --- app.py
        def early(): ...  # reaches
        def late(): ...   # reaches
        def main():
            steps = [early, late]
            steps.reverse()
            steps[0]()
    """,
    "a method chosen by a built name": """
        --- app.py
        class Reader:
            def read(self, kind): getattr(self, f"read_{kind}")()  # reaches
            def read_csv(self): ...  # reaches
            def read_xml(self): ...
        reader = Reader()
        def main():
            reader.read("csv")
    """,
    "a shared wrapper calls only its own function": """
        --- app.py
        import functools
        def logged(fn=None, level=0):
            def decorate(fn):
                @functools.wraps(fn)
                def wrapper(*args):  # reaches
                    return fn(*args)
                return wrapper
            if fn is not None:
                return decorate(fn)
            return decorate
        @logged
        def used(step): step()  # reaches
        @logged(level=1)
        def also(): ...  # reaches
        @logged
        def unused(): ...
        def main():
            used(also)
    """,
    "a decorator that replaces its function": """
        --- app.py
        def disabled(fn):
            def refuse(): ...  # reaches
            return refuse
        @disabled
        def launch(): ...
        def main():
            launch()
    """,
    "a class as a decorator, and decorators from elsewhere": """
        --- app.py
        import functools, numba
        class Counted:
            def __init__(self, fn): self.fn = fn
            def __call__(self): self.fn()  # reaches
        @Counted
        def one(): ...  # reaches
        @functools.lru_cache(maxsize=2)
        @numba.jit
        def two(): ...  # reaches
        def main():
            one(); two()
    """,
    "a registry filled by a decorator in other modules": """
        --- app.py
        from registry import build
        def main():
            build("small")
        --- registry.py
        _MODELS = {}
        def register(name):
            def keep(cls):
                _MODELS[name] = cls
                return cls
            return keep
        def build(name): return _MODELS[name]()  # reaches
        --- models.py
        from registry import register
        @register("small")
        class Small: ...  # reaches
        @register("large")
        class Large: ...
    """,
    "registries that are instances": """
        --- app.py
        from registry import methods, square
        def main():
            methods.get("sum")()
            square(2)
        --- registry.py
        from collections import UserDict
        class Registry(UserDict):
            def register(self, name, fn): self[name] = fn
            def get(self, name): return self[name]  # reaches
        class ByType:
            def __init__(self): self.entries = list()
            def register(self, kind):
                def keep(fn):
                    self.entries.append((kind, fn))
                    return fn
                return keep
            def __call__(self, x):  # reaches
                for kind, fn in self.entries:
                    fn(x)
        methods, others = Registry(), Registry()
        square = ByType()
        cube = ByType()
        --- impl.py
        from registry import cube, methods, others, square
        def total(): ...  # reaches
        def mean(): ...
        methods.register("sum", total)
        methods.register("mean", mean)
        others.register("sum", mean)
        @square.register(int)
        def square_int(x): ...  # reaches
        @cube.register(int)
        def cube_int(x): ...
    """,
    "functions handed to code outside the tree": """
        --- app.py
        import inspect, threading
        def worker(): ...  # reaches
        def convert(x): ...  # reaches
        def looked_at(): ...
        def main(rows):
            threading.Thread(target=worker).start()
            list(map(convert, rows))
            inspect.signature(looked_at)
            print(looked_at)
    """,
    "recursion that builds ever larger values ends": """
        --- app.py
        def leaf(): ...  # reaches
        def grow(step):  # reaches
            step()
            return grow(lambda: step()) or grow([step, (step,)][0])  # reaches
        def main():
            grow(leaf)()
    """,
}


@pytest.mark.parametrize("sketch", TREES.values(), ids=TREES)
def test_a_function_is_followed_to_where_it_is_called(tmp_path, sketch):
    check_trace(tmp_path, sketch, "app.main")


def test_an_unknown_key_makes_every_row_possible(tmp_path):
    chain = trace(tmp_path, TREES["a constant key picks one row"], "app.run")
    assert {target: edge.confidence for (_, target), edge in edges(chain).items()} == dict.fromkeys(
        ["app.add", "app.sub", "app.mul"], "possible"
    )


def test_a_choice_among_very_many_is_a_stop(tmp_path):
    names = [f"f{number}" for number in range(30)]
    lines = [*(f"def {name}(): ..." for name in names), f"def main(i): [{', '.join(names)}][i]()"]
    (stop,) = check_trace(tmp_path, "--- app.py\n" + "\n".join(lines), "app.main").stops
    assert stop.reason == "ambiguous" and stop.candidates[0].note == "app.f0"


def test_a_decorated_entry_is_the_function_itself_and_leads_to_its_wrapper(tmp_path):
    chain = trace(tmp_path, TREES["a shared wrapper calls only its own function"], "app.unused")
    assert [node.name for node in chain.nodes] == ["app.unused", "app.logged.decorate.wrapper"]


def test_an_entry_leads_on_to_the_closures_that_it_returns(tmp_path):
    chain = trace(tmp_path, TREES["a shared wrapper calls only its own function"], "app.logged")
    assert edges(chain)["app.logged.decorate", "app.logged.decorate.wrapper"].kind == "callback"


def test_single_dispatch_leaves_a_stop_for_the_registered_functions(tmp_path):
    sketch = """
        --- app.py
        import functools
        @functools.singledispatch
        def show(x): ...  # reaches
        def main(x): show(x)
    """
    assert [(stop.name, stop.reason) for stop in check_trace(tmp_path, sketch, "app.main").stops] == [
        ("show", "dynamic")
    ]


def test_a_callee_behind_too_many_calls_is_a_budget_stop(tmp_path):
    lines = ["def f0(): return f0", *(f"def f{n + 1}(): return f{n}()" for n in range(40)), "def main(): f40()()"]
    chain = trace(tmp_path, "--- app.py\n" + "\n".join(lines), "app.main")
    assert [(stop.name, stop.reason) for stop in chain.stops] == [("f40()", "budget")]


@pytest.mark.parametrize(
    "body",
    ["x = same(x)\n    " * 600, "x = x" + ".real" * 3000 + "\n    ", "if y: x = same(x)\n    " * 60],
    ids=["statements", "attributes", "branches"],
)
def test_extreme_code_ends_in_a_stop_or_an_edge(tmp_path, body):
    sketch = f"--- app.py\ndef same(x): return x\ndef long(x, y):\n    {body}return x\ndef main(y): long(same, y)()"
    chain = trace(tmp_path, sketch, "app.main")
    assert ("app.main", "app.same") in edges(chain) or any(stop.name == "long()" for stop in chain.stops)
