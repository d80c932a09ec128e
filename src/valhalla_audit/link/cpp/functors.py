"""Which classes a kernel's field may point to.

Many kernels hand their work to a helper object, made by a creator that a table chooses. The helpers of all kernels
share one base, so the virtual call alone would lead to every one of them.
"""

from collections.abc import Iterator
from typing import Any

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.pointers import HeldFunction, Pointers
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.anchors import Step


def pointees(reading: Reading, pointer: ir.Expression, key: str) -> dict[Type, Step]:
    """The classes that a pointer may point to, each with the line that builds one.

    There are none unless every value that flows into the pointer could be followed.
    """
    search = _Objects(key)
    search.held(reading, pointer)
    return {} if search.open else search.built


class _Objects(Pointers):
    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.built: dict[Type, Step] = {}

    def _from(self, reading: Reading, node: ir.Expression, field: Any) -> Iterator[HeldFunction]:
        selection = reading.select(node) if isinstance(node, ir.Call) else None
        made = reading.type(node.type) if isinstance(node, ir.New) else selection and selection.constructs
        if made and made.cls:
            self.built.setdefault(Type(made.name, "class", made.cls), Step(reading.body.path, node.line, "built here"))
        elif selection and selection.pointer and self._is_new(node, "creators"):
            for inner, block in self._creators(reading, selection.pointer):
                for each in ir.walk(block, lambdas=False):
                    if isinstance(each, ir.Return) and each.value:
                        yield from self._from(inner, each.value, field)
        else:
            yield from super()._from(reading, node, field)

    def _creators(self, reading: Reading, pointer: ir.Expression) -> Iterator[tuple[Reading, ir.Block]]:
        search = Pointers(self._key)
        creators = search.held(reading, pointer)
        self.open = self.open or not creators
        for creator in creators:
            if isinstance(creator.node, ir.Lambda):
                yield creator.reading, creator.node.body
            elif creator.selection:
                found = targets(creator.reading, creator.selection)
                self.open = self.open or found.reason is not None
                for callee in found.callees:
                    inner = reading.cpp.reading(callee.function, callee.this, callee.bindings)
                    yield inner, inner.body.block
