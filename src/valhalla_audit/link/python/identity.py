"""Give each Python frame an `Identity` that is the same in every run, by digesting its calling context."""

from __future__ import annotations

from hashlib import blake2b

from msgspec import Struct, msgpack
from msgspec.structs import astuple

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants
from valhalla_audit.index.reads import Input
from valhalla_audit.link.frames import Identity
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.scopes import ProgramPoint
from valhalla_audit.link.python.values import Activation, Const, Instance, NativeValue, Value, Values, nested
from valhalla_audit.model.anchors import Step

_MAX_KEPT = 50_000


class _Print(Struct, frozen=True, gc=False):
    """A digest of a value, and the files whose code is in it."""

    digest: bytes
    paths: frozenset[str]


class Identities:
    """Makes identities, and caches the digests of the values in them.

    An identity changes when lines move. That costs nothing, since any stored value that holds Python code depends on
    its whole file anyway.
    """

    def __init__(self) -> None:
        self._prints: dict[object, _Print] = {}

    def of(self, fields: tuple[object, ...], context: Activation | Instance, is_called: bool = False) -> Identity:
        """The identity of a frame with these `fields`, among which is its `context`.

        `is_called` says that the context is an instance which is called.
        """
        if len(self._prints) > _MAX_KEPT:
            self._prints.clear()
        paths: set[str] = set()
        key = self._plain(fields, paths)
        given = [value for values in _given(context) for value in values]
        given += [value for each in given for values in nested(each) for value in values]
        objects = [each for each in given if isinstance(each, Instance)]
        names = [each.cls.code.name for each in objects[:1]] + [_word(each) for each in given]
        code = context.cls.code if isinstance(context, Instance) else context.code
        home = objects[0].cls.code.source.path if objects else code.source.path
        if is_called:
            home = code.name  # it may lead to an operator's registrations, which change on their own
        inputs = tuple(Input.TEXT.of(path) for path in paths)
        return Identity(key, home=home, subject=" ".join([*filter(None, names)][:3]), inputs=inputs)

    def _plain(self, thing: object, paths: set[str]) -> object:
        """A form of the thing that can be encoded, and is equal for equal things. Adds its files to `paths`."""
        match thing:
            case None | str() | int():
                return thing
            case tuple():
                return [self._plain(each, paths) for each in thing]
            case Step(path):
                paths.add(path)
                return thing
            case ProgramPoint():
                return thing.order
            case NativeValue(native):
                return native.name, native.kind, getattr(native, "sources", ())
        found = self._prints.get(thing)
        if found is None:
            own: set[str] = set()
            data = msgpack.encode([type(thing).__name__, self._parts(thing, own)])
            found = self._prints[thing] = _Print(blake2b(data, digest_size=12).digest(), frozenset(own))
        paths |= found.paths
        return found.digest

    def _parts(self, thing: object, paths: set[str]) -> object:
        if isinstance(thing, Source):
            paths.add(thing.path)
            return thing.path, thing.name
        if isinstance(thing, Code):
            beside = descendants(thing.point.statement) if thing.point and isinstance(thing.node, py.Lambda) else ()
            place = next((at for at, node in enumerate(beside) if node is thing.node), 0)
            return self._plain((thing.parent or thing.source, thing.point, thing.name, place), paths)
        assert isinstance(thing, Struct)
        return self._plain(astuple(thing), paths)


def _given(context: Activation | Instance) -> list[Values]:
    if isinstance(context, Instance):
        return [Values(((context, ()),))]
    return [*(context.arguments or ()), *(_given(context.closure.activation) if context.closure else ())]


def _word(value: Value) -> str:
    return str(value.value) if isinstance(value, Const) and isinstance(value.value, str) else value.spelling()
