"""Classes, attributes and the protocols that run methods without naming them."""

import pytest
from support import check_trace, edges, trace

TREES = {
    "the class of self chooses the method": """
        --- app.py
        class Layer:
            def __call__(self, x):  # reaches
                return self.forward(x)
            def forward(self, x): ...
        class Dense(Layer):         # reaches
            def forward(self, x): ...  # reaches
        class Conv(Layer):
            def forward(self, x): ...
        def main():
            Dense()(1)
    """,
    "super follows the C3 order of the instance": """
        --- app.py
        class Root:
            def go(self): ...
        class Left(Root):
            def go(self):  # reaches
                super().go()
        class Right(Root):
            def go(self): ...  # reaches
        class Both(Left, Right):  # reaches
            def go(self):  # reaches
                super(Both, self).go()
        def main():
            Both().go()
    """,
    "an attribute set by a base from what an heir passes": """
        --- app.py
        def fast(): ...  # reaches
        def slow(): ...
        class Base:
            def __init__(self, step=slow):  # reaches
                self._keep(step)
            def _keep(self, step):  # reaches
                self.step, self.count = step, 0
            def run(self):  # reaches
                self.step()
        class Heir(Base):  # reaches
            def __init__(self):  # reaches
                Base.__init__(self, step=fast)
        def main():
            Heir().run()
    """,
    "an heir overwrites what its base set": """
        --- app.py
        def old(): ...
        def new(): ...  # reaches
        class Base:
            def __init__(self):
                self.step = old
        class Heir(Base):
            def __init__(self):
                super().__init__()
                self.step = new
        heir = Heir()
        def main():
            heir.step()
    """,
    "two instances keep their own arguments": """
        --- app.py
        def red(): ...  # reaches
        def blue(): ...
        class Pen:
            def __init__(self, ink): self.ink = ink
            def draw(self): self.ink()  # reaches
        first, second = Pen(red), Pen(blue)
        def main():
            first.draw()
    """,
    "properties, static methods and class methods": """
        --- app.py
        class Oven:  # reaches
            @property
            def door(self): return Door()  # reaches
            @property
            def heat(self): ...
            @heat.setter
            def heat(self, value): ...  # reaches
            @staticmethod
            def check(step): step()  # reaches
            @classmethod
            def make(cls): return cls()  # reaches
        class Door:  # reaches
            def open(self): ...  # reaches
            def shut(self): ...  # reaches
        def main():
            oven = Oven.make()
            oven.door.open()
            oven.heat = 3
            oven.check(oven.door.shut)
    """,
    "descriptors and __getattr__": """
        --- app.py
        class Lazy:
            def __get__(self, obj, owner): return load  # reaches
        class Real:
            def ping(self): ...  # reaches
            def pong(self): ...
        class Proxy:
            data = Lazy()
            def __init__(self): self._real = Real()
            def __getattr__(self, name): return getattr(self._real, name)  # reaches
        def load(): ...  # reaches
        proxy = Proxy()
        def main():
            proxy.data()
            proxy.ping()
    """,
    "operators": """
        --- app.py
        class V:
            def __add__(self, other): return self  # reaches
            def __radd__(self, other): ...
            def __rmul__(self, other): ...  # reaches
            def __iadd__(self, other): ...  # reaches
            def __neg__(self): ...          # reaches
            def __lt__(self, other): ...    # reaches
            def __contains__(self, x): ...  # reaches
            def __getitem__(self, i): ...   # reaches
            def __setitem__(self, i, x): ...  # reaches
            def __len__(self): ...          # reaches
            def __sub__(self, other): ...
        v = V()
        def main():
            w = -(v + v)
            2 * v, v < 1, 1 not in v, len(v)
            v[0] = v[1]
            u = v
            u += 1
    """,
    "loops, generators and context managers": """
        --- app.py
        import contextlib
        class Row:  # reaches
            def show(self): ...  # reaches
            def hide(self): ...  # reaches
            def save(self): ...  # reaches
        class Sheet:
            def __iter__(self):  # reaches
                yield Row()
            def __enter__(self): return Row()  # reaches
            def __exit__(self, *error): ...    # reaches
        @contextlib.contextmanager
        def borrowed():  # reaches
            yield Row()
        sheet = Sheet()
        def main():
            for row in sheet:
                row.show()
            with sheet as one, borrowed() as two:
                one.hide()
                two.save()
    """,
    "a method attached from another module": """
        --- app.py
        from shapes import Square
        square = Square()
        def main():
            square.area()
            Square.engine.start()
        --- shapes.py
        class Shape: ...
        class Square(Shape): ...
        class Circle: ...
        --- patches.py
        from shapes import Circle, Shape, Square
        class Engine:
            def start(self): ...  # reaches
        def flat(self): ...  # reaches
        def round(self): ...
        Shape.area = flat
        Circle.area = round
        Square.engine = Engine()
    """,
    "the fields of a dataclass, and a global instance set up by other statements": """
        --- app.py
        from dataclasses import dataclass
        def default(): ...
        def first(): ...   # reaches
        def chosen(): ...  # reaches
        def late(): ...    # reaches
        @dataclass
        class Plan:
            start: object
            step: object = default
        class Box: ...
        plan, box = Plan(first, step=chosen), Box()
        box.handler = late
        def main():
            plan.start(), plan.step(), box.handler()
    """,
    "a singleton kept on the class": """
        --- app.py
        class Pool:  # reaches
            _only = None
            @classmethod
            def get(cls):  # reaches
                if cls._only is None:
                    cls._only = cls()
                return cls._only
            def take(self): ...  # reaches
        def main():
            Pool.get().take()
    """,
    "__new__ and a metaclass": """
        --- app.py
        class Meta(type):
            def __call__(cls, *args): ...  # reaches
            def names(cls): ...  # reaches
        class Thing(metaclass=Meta):  # reaches
            def __new__(cls): ...  # reaches
        def main():
            Thing()
            Thing.names()
    """,
    "isinstance chooses among the values": """
        --- app.py
        class Cat:
            def feed(self): ...  # reaches
        class Dog:
            def feed(self): ...
            def walk(self): ...  # reaches
        PETS = [Cat(), Dog()]
        def main():
            for pet in PETS:
                if isinstance(pet, Cat):
                    pet.feed()
                else:
                    pet.walk()
                pet.feed() if isinstance(pet, Cat) else None
                isinstance(pet, Dog) or pet.feed()
    """,
    "a flag on an object rules out no branch": """
        --- app.py
        DEBUG = False
        def dump(): ...   # reaches
        def trace(): ...  # reaches
        def choose(first, second):  # reaches
            return (dump if first else None), (trace if second else None)
        class Job:
            def __init__(self): self.verbose = False
        job = Job()
        def main():
            a, b = choose(job.verbose, DEBUG)
            a(); b()
    """,
}


@pytest.mark.parametrize("sketch", TREES.values(), ids=TREES)
def test_attributes_resolve_as_python_looks_them_up(tmp_path, sketch):
    check_trace(tmp_path, sketch, "app.main")


def test_a_class_as_entry_is_built_and_called(tmp_path):
    sketch = """
        --- app.py
        class Scale:
            def __init__(self): ...  # reaches
            def __call__(self): ...  # reaches
            def other(self): ...
    """
    assert check_trace(tmp_path, sketch, "Scale").nodes[0].line == 1


def test_an_unknown_receiver_is_a_stop_with_candidates_and_no_edge(tmp_path):
    sketch = """
        --- app.py
        import numpy
        class File:
            def close(self): ...
        def main(thing):
            thing.close()
            numpy.zeros(len(thing)).sum()
            ", ".join(thing).strip()
    """
    stops = check_trace(tmp_path, sketch, "app.main").stops
    assert {(stop.name, stop.reason) for stop in stops} == {
        ("thing.close", "dynamic"),
        ("numpy.zeros", "external"),
        ("numpy.zeros().sum", "external"),
    }
    assert [step.note for stop in stops for step in stop.candidates] == ["app.File.close"]


@pytest.mark.parametrize(
    ("hint", "use"),
    [
        ("Tape", "x"),
        ("'Tape'", "x"),
        ("Optional[Tape]", "x"),
        ("Tape | None", "x"),
        ("list[Tape]", "x[0]"),
        ("'dict[str, Tape]'", "x['a']"),
        ("tuple[int, Tape]", "x[1]"),
    ],
)
def test_an_annotation_gives_a_possible_edge(tmp_path, hint, use):
    sketch = f"""
        --- app.py
        from typing import Optional
        def main(x: {hint}):
            {use}.wind()
        class Tape:
            def wind(self): ...  # reaches
    """
    assert [edge.confidence for edge in check_trace(tmp_path, sketch, "app.main").edges] == ["possible"]


def test_an_abstract_method_on_an_annotated_receiver_leads_to_its_overrides(tmp_path):
    sketch = """
        --- app.py
        class Store:
            def put(self): raise NotImplementedError  # reaches
        class Disk(Store):
            def put(self): print()  # reaches
        class Stranger:
            def put(self): print()
        def main(store: Store):
            store.put()
    """
    assert edges(check_trace(tmp_path, sketch, "app.main"))["app.main", "app.Disk.put"].kind == "virtual"


def test_a_method_as_entry_stays_in_its_class_and_names_the_overrides(tmp_path):
    sketch = """
        --- app.py
        class Scale:
            def weigh(self): self.tare()
            def tare(self): print()  # reaches
        class FineScale(Scale):
            def tare(self): print()
    """
    (stop,) = check_trace(tmp_path, sketch, "Scale.weigh").stops
    assert [step.note for step in stop.candidates] == ["app.FineScale.tare"]


def test_a_protocol_or_an_abstract_call_leaves_a_stop(tmp_path):
    sketch = """
        --- app.py
        from typing import Protocol
        class Visitor(Protocol):
            def __call__(self): ...
        class Step:
            def __call__(self): raise NotImplementedError  # reaches
        def main(visit: Visitor, step: Step):
            visit()
            step()
    """
    assert [stop.name for stop in check_trace(tmp_path, sketch, "app.main").stops] == ["visit", "step"]


def test_a_setter_that_anyone_may_call_leaves_a_stop_beside_the_known_target(tmp_path):
    sketch = """
        --- app.py
        def default(): ...
        class Job:
            def __init__(self): self.step = default
            def use(self, step): self.step = step
            def run(self): self.step()
    """
    chain = trace(tmp_path, sketch, "Job.run")
    assert edges(chain)["app.Job.run", "app.default"].confidence == "possible"
    assert [(stop.name, stop.reason) for stop in chain.stops] == [("self.step", "dynamic")]
