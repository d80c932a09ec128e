"""The element types (dtypes) for which a call instantiates a template.

A *switch* is a macro or function that runs its code once for each of several types, under one alias:

    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "f", [&] { kernel<scalar_t>(x); });
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp.lambdas import argument_types
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.frames import INHERITED
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.templates.kernels import Dtype, DtypeSwitch

Switched = tuple[tuple[str, tuple[str, ...]], ...]
"""The names that stand for a chosen type at a point of a body, each with the types that it may be."""

_WORD = re.compile(r"[A-Za-z_]\w*")


class Dtypes:
    """The element types and the switches that the evidence templates declare."""

    def __init__(self, dtypes: Sequence[Dtype], switches: Sequence[DtypeSwitch]) -> None:
        self.by_name = {name: each.id for each in dtypes for name in each.names}
        self.floating = {each.id for each in dtypes if each.floating}
        self._switches = [(Patterns(each.names, GLOB), each) for each in switches]
        self._any_switch = Patterns([name for each in switches for name in each.names], GLOB)

    def switches(self, macro: str) -> list[DtypeSwitch]:
        return [each for names, each in self._switches if macro in names] if macro in self._any_switch else []

    def named(self, words: Iterable[str]) -> list[str]:
        """The ids of the element types that are among these words."""
        return [self.by_name[word] for word in words if word in self.by_name]


class Instantiations:
    """Works out the element types of the template calls in one body."""

    def __init__(self, reading: Reading, dtypes: Dtypes) -> None:
        self._reading = reading
        self._dtypes = dtypes

    def inside_call(self, call: ir.Call, outer: Switched) -> Switched:
        """The switched names in force inside a call's arguments.

        A call adds one if it is a declared switch, or a function of the tree that hands a tag of each type to a lambda.
        """
        if switches := self._dtypes.switches(ir.called_name(call)):
            others = (each for each in call.arguments[1:] if type(each) not in (ir.Lambda, ir.Inline))
            words = [word for each in (call.arguments[0], *others) for word in _words(each)]
            tables = [*switches, *(table for word in words for table in self._dtypes.switches(word))]
            found = (*(each for table in tables for each in table.dtypes), *self._dtypes.named(words))
            return (*outer, (switches[-1].binds, found)) if found else outer
        for function in (each for each in call.arguments if type(each) is ir.Lambda):
            for tag in (each for each in function.parameters[:2] if "auto" in each.type):
                given = argument_types(self._reading, function, tag.parameter or 0)
                tagged = (each.arguments[0] if each.arguments else each for each in given if each)
                if len(found := tuple(dict.fromkeys(self._dtypes.named(each.last for each in tagged)))) > 1:
                    outer = (*outer, (tag.name, found))
        return outer

    def inside_block(self, block: ir.Block, outer: Switched) -> Switched:
        """The switched names in force inside a block. Each case of an expanded switch gives its alias another type."""
        for using in block.statements if self._chosen else ():
            if type(using) is ir.Using and using.name in self._chosen:
                outer = (*outer, (using.name, tuple(self._dtypes.named(_WORD.findall(using.target))[:1])))
        return outer

    def of(self, node: ir.Node, switched: Switched) -> tuple[str, ...]:
        """The element types of a call or a mention of a template. `INHERITED` stands for those of this body itself."""
        callee = node.callee if type(node) is ir.Call else node
        spelled = getattr(callee, "spelled", "") or getattr(callee, "type", "")
        is_explicit = "<" in spelled
        given = (word for each in getattr(node, "arguments", None) or () for word in _words(each))
        words = self._meant(_WORD.findall(spelled.partition("<")[2]) if is_explicit else list(given))
        chosen = [
            each for name, dtypes in dict(switched).items() if name in words or not is_explicit for each in dtypes
        ]
        if chosen:
            return tuple(sorted(set(chosen)))
        named = self._dtypes.named(words)
        first = self._dtypes.named(self._meant(_WORD.findall("".join(type_name(spelled).last.arguments[:1]))))
        floating = [each for each in first if each in self._dtypes.floating]
        generic = [name for name, _ in self._reading.where.names]
        if not floating and generic and (not is_explicit or not set(generic).isdisjoint(words)):
            return (INHERITED,)
        return tuple((floating or [each for each in named if each in self._dtypes.floating] or first)[:1])

    def _meant(self, words: list[str]) -> list[str]:
        """The words, and those of the types that any local aliases among them stand for."""
        for word in words:
            if word not in self._chosen:
                words += [each for target in self._aliases.get(word, ()) for each in target if each not in words]
        return words

    @cached_property
    def _aliases(self) -> dict[str, list[list[str]]]:
        found = defaultdict(list)
        for name, target in self._reading.where.usings:
            found[name].append(_WORD.findall(target))
        return found

    @cached_property
    def _chosen(self) -> set[str]:
        named = self._dtypes.named
        return {name for name, targets in self._aliases.items() if len({d for t in targets for d in named(t)[:1]}) > 1}


def _words(root: ir.Expression) -> Iterator[str]:
    for node in ir.walk(root, lambdas=False):
        yield from _WORD.findall(getattr(node, "spelled", "") or getattr(node, "type", ""))
