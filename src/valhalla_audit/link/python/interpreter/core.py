"""The abstract interpreter: parts that answer questions about values, and ask one another as they need to."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import Effort
from valhalla_audit.link.frames import Natives
from valhalla_audit.link.python.interpreter.annotations import Annotations
from valhalla_audit.link.python.interpreter.attributes import Attributes
from valhalla_audit.link.python.interpreter.calls import Calls
from valhalla_audit.link.python.interpreter.classes import Classes
from valhalla_audit.link.python.interpreter.containers import Containers
from valhalla_audit.link.python.interpreter.contexts import Contexts
from valhalla_audit.link.python.interpreter.cython import Cython
from valhalla_audit.link.python.interpreter.devices import Devices
from valhalla_audit.link.python.interpreter.evaluation import Evaluation
from valhalla_audit.link.python.interpreter.framework import Framework
from valhalla_audit.link.python.interpreter.guards import Reachability
from valhalla_audit.link.python.interpreter.heap import Heap
from valhalla_audit.link.python.interpreter.imports import Imports
from valhalla_audit.link.python.interpreter.library import OperatorLibrary
from valhalla_audit.link.python.interpreter.registrations import Registrations
from valhalla_audit.link.python.interpreter.standard import Standard
from valhalla_audit.link.python.interpreter.variables import Variables
from valhalla_audit.link.python.layout import PackageLayout
from valhalla_audit.link.python.operators import Operators
from valhalla_audit.templates.plan import Plan

# In a library such as pandas, one value can lead to all of the code. A deep search then has no end, and tells nothing.
EFFORTS = (
    Effort(calls=5, fields=8, functions=128, recursive=12),
    Effort(calls=2, fields=3, functions=24),
    Effort(calls=1, fields=2),
)
MAX_WORK = 1_500_000  # questions under one; code that people write stays far below it
_GENERATION = 180_000  # answers


class Interpreter:
    """Holds the parts and their shared memo.

    Nothing is evaluated until someone asks, and then only what that answer needs.
    """

    def __init__(self, index: Index, plan: Plan, natives: Natives, operators: Operators) -> None:
        self.index = index
        self.rules = plan.settings.python
        self.loaders = {name for each in plan.settings.builder if each.loads for name in each.call}
        self.registry_tables = plan.settings.registry
        self.natives = natives
        self.operators = operators
        self.layout = PackageLayout(index, plan.settings.secondary)
        self.memo = index.memo(EFFORTS, max_calls=EFFORTS[0].calls, max_work=MAX_WORK, generation=_GENERATION)

        self.annotations = Annotations(self)
        self.attributes = Attributes(self)
        self.calls = Calls(self)
        self.classes = Classes(self)
        self.containers = Containers(self)
        self.contexts = Contexts(self)
        self.cython = Cython(self)
        self.devices = Devices(self)
        self.evaluation = Evaluation(self)
        self.framework = Framework(self)
        self.guards = Reachability(self)
        self.heap = Heap(self)
        self.imports = Imports(self)
        self.library = OperatorLibrary(self)
        self.registrations = Registrations(self)
        self.standard = Standard(self)
        self.variables = Variables(self)


@contextmanager
def bare_interpreter(index: Index, plan: Plan) -> Iterator[Interpreter]:
    """An interpreter that knows no extension and no registration, for the searches that find those."""
    world = Interpreter(index, plan, _Nothing(), _Nothing())
    yield world
    world.memo.forget()


class _Nothing:
    """A stub for both `Natives` and `Operators`: it has no native object, and takes every key for an operator's."""

    def module(self, dotted: str) -> None:
        return None

    named = module

    def c_function(self, name: str) -> tuple[()]:
        return ()

    def declared(self, path: str, header: str, name: str) -> None:
        return None

    def cython_source(self, dotted: str) -> str:
        return ""

    def cython_name(self, path: str) -> str:
        return ""

    unread = cython_source

    def loaded(self, owner: str, method: str) -> tuple[()]:
        return ()

    def enter(self, key: str) -> tuple[()]:
        return ()

    results = enter

    generating = ()

    def generated(self, dotted: str) -> None:
        return None

    def generated_in(self, owner: str) -> tuple[()]:
        return ()

    def keys_starting(self, prefix: str) -> tuple[()]:
        return ()

    def declares(self, key: str, where: Mapping[str, str]) -> bool:
        return True
