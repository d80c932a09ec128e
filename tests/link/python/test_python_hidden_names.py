"""Names that do not mean what they seem to: private ones, and locals that hide a module."""

import pytest
from support import edges, trace
from witnessing import check_witnessed

PRIVATE = {
    "a method": """
        --- app.py
        class Base:
            def load(self):  # reaches
                return self.__prepare()
            def __prepare(self): ...  # reaches
        class Cached(Base):  # reaches
            def __prepare(self): ...
        def main():
            Cached().load()
    """,
    "an attribute": """
        --- app.py
        def plain(): ...  # reaches
        def cached(): ...
        class Base:
            def __init__(self):  # reaches
                self.__step = plain
            def load(self):  # reaches
                self.__step()
        class Cached(Base):  # reaches
            def __init__(self):  # reaches
                super().__init__()
                self.__step = cached
        def main():
            Cached().load()
    """,
    "a class attribute and a property": """
        --- app.py
        def plain(): ...  # reaches
        class _Base:
            __STEPS = [plain]
            @property
            def __first(self):  # reaches
                return self.__STEPS[0]
            def load(self):  # reaches
                self.__first()
        class Cached(_Base):  # reaches
            __STEPS = []
            @property
            def __first(self): ...
        def main():
            Cached().load()
    """,
    "a global": """
        --- app.py
        def __step(): ...
        def _Box__step(): ...  # reaches
        class Box:  # reaches
            def load(self):  # reaches
                __step()
        def main():
            Box().load()
    """,
    "a parameter, a closure and a nested class": """
        --- app.py
        def plain(): ...  # reaches
        class Box:  # reaches
            class __Lid:  # reaches
                def __lift(self): ...  # reaches
                def open(self):  # reaches
                    self.__lift()
            def load(self, __step):  # reaches
                def __run():  # reaches
                    __step()
                __run()
                self.__Lid().open()
        def main():
            Box().load(plain)
    """,
    "from outside the class": """
        --- app.py
        class Box:  # reaches
            def __shut(self): ...
            def __open(self): ...  # reaches
            def __len__(self): ...  # reaches
            def size(self):  # reaches
                return self.__len__()
        def main():
            Box().__shut()
            Box()._Box__open()
            Box().size()
    """,
}


@pytest.mark.parametrize("sketch", PRIVATE.values(), ids=PRIVATE)
def test_private_names_are_mangled(tmp_path, sketch):
    check_witnessed(tmp_path, sketch, "app.main")


def test_a_private_name_is_shown_and_found_as_written(tmp_path):
    chain = trace(tmp_path, PRIVATE["a method"], "app.main")
    assert edges(chain)["app.Base.load", "app.Base.__prepare"].token == "__prepare"
    assert trace(tmp_path, PRIVATE["a method"], "app.Cached.__prepare").nodes[0].line == 6


@pytest.mark.parametrize(
    "body",
    [
        "(lambda codec: codec.pack())(Zip())  # reaches",
        "[codec.pack() for codec in (Zip(),)]",
        "if codec := Zip(): codec.pack()",
        "match Zip():\n        case codec: codec.pack()",
        "match Zip():\n        case Zip() as codec: codec.pack()",
        "match Zip():\n        case Zip(own=codec) if codec: codec.pack()",
        "match Zip() if given else given:\n        case Tar(): pass\n        case Zip() as codec: codec.pack()",
        "Zip()\n    match given:\n        case Zip() as codec: codec.pack()",
    ],
)
def test_a_local_hides_a_module(tmp_path, body):
    sketch = f"""--- codec.py
def pack(): ...
--- app.py
import codec
class Tar:
    def pack(self): ...
class Zip:  # reaches
    def __init__(self):  # reaches
        self.own = self
    def pack(self): ...  # reaches
def main(given):
    {body}
"""
    check_witnessed(tmp_path, sketch, "app.main")


def test_an_item_of_a_sequence_pattern_is_not_the_subject(tmp_path):
    sketch = """
        --- app.py
        class Zip:  # reaches
            def pack(self): ...
        def main():
            match Zip():
                case [codec]: codec.pack()
                case codec,: codec.pack()
                case Zip(codec): codec.pack()
    """
    assert [stop.name for stop in check_witnessed(tmp_path, sketch, "app.main").stops] == ["codec.pack"]
