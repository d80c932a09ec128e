"""What the built-in functions and the standard library give back, as far as it bears on later calls."""

from __future__ import annotations

import re
from typing import Literal

from msgspec.structs import replace

from valhalla_audit.facts.python.extract import CALLS
from valhalla_audit.link.python.interpreter.evaluation import joined
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    DATA,
    GUESSED,
    NOTHING,
    UNKNOWN,
    Arguments,
    Class,
    Const,
    Container,
    Descriptor,
    Foreign,
    Instance,
    Intrinsic,
    Partial,
    SharedLibrary,
    Super,
    Value,
    Values,
    one,
    union,
)

_DESCRIPTORS: dict[str, Literal["static", "class", "property"]] = {
    "staticmethod": "static",
    "classmethod": "class",
    "property": "property",
    "functools.cached_property": "property",
    "abc.abstractproperty": "property",
}
_SAME = frozenset(
    {"functools.wraps()", "functools.update_wrapper", "functools.cache", "functools.lru_cache()", "copy.copy"}
    | {"copy.deepcopy", "weakref.proxy", "contextlib.closing", "contextlib.contextmanager", "types.MappingProxyType"}
)
_SEQUENCES = frozenset({"list", "tuple", "set", "frozenset", "sorted", "reversed", "iter", "collections.deque"})
_MAPPINGS = frozenset({"dict", "collections.OrderedDict", "weakref.WeakValueDictionary"})
_OPEN_ENDED = frozenset({"abs", "eval", "globals", "locals", "max", "min", "pow", "sum", "vars", "__import__"})
# What these give back may be an object of the tree's own.
_HOLDERS = (
    "asyncio.", "collections.ChainMap", "concurrent.", "contextvars.", "functools.",
    "heapq.", "importlib.", "itertools.",
    "operator.", "pickle.", "queue.Queue().", "random.choice", "sys.modules.", "threading.local", "weakref.",
)  # fmt: skip
_LOADER = re.compile(
    r"ctypes\.(CDLL|PyDLL|WinDLL|OleDLL|(cdll|pydll|windll|oledll)\.LoadLibrary)"
    r"|cffi\.FFI\(\)\.(dlopen|verify)|.*\.ffi\.dlopen|numpy\.ctypeslib\.load_library"
)
_SYSTEM_LIBRARY = re.compile(r"(lib)?(c|m|dl|rt|pthread|System|kernel32|user32|msvcrt)(\..*)?")


class Standard(Part):
    def result(self, callee: Foreign | Intrinsic, arguments: Arguments) -> Values:
        if isinstance(callee, Intrinsic):
            return self._method(callee.receiver, callee.name, arguments)
        name = callee.name.removeprefix("builtins.")
        for model in (self._callable, self._container, self._reflection):
            if (found := model(name, arguments)) is not None:
                return found
        if _LOADER.fullmatch(name) and not any(map(_SYSTEM_LIBRARY.fullmatch, arguments.at(0).strings())):
            return one(SharedLibrary("ctypes" if "ctypes" in name else "cffi"))
        if name != callee.name and name != "open":
            return UNKNOWN if name in _OPEN_ENDED or "." in name else DATA
        is_open = name.startswith(_HOLDERS) and f"{name}()" not in _SAME
        if is_open or name.endswith("()") or callee.reason == "dynamic":
            return UNKNOWN
        return one(replace(callee, name=f"{callee.name}()"))

    def library(self, owner: Foreign, name: str) -> SharedLibrary | None:
        """A shared library that an attribute loads: `ctypes.cdll.name`, or the `lib` of a module that cffi built."""
        if owner.name in ("ctypes.cdll", "ctypes.pydll") and name != "LoadLibrary":
            return None if _SYSTEM_LIBRARY.fullmatch(name) else SharedLibrary("ctypes")
        module = owner.name.rpartition(".")[2]
        builders = self.world.imports.marked(CALLS + "set_source") if name == "lib" else []
        return SharedLibrary("cffi") if any(module.encode() in each.text for each in builders) else None

    def _callable(self, name: str, arguments: Arguments) -> Values | None:
        first = arguments.at(0)
        if name in _SAME or (name == "functools.lru_cache" and any(each.spelling() for each in first)):
            return first
        if name in _DESCRIPTORS:
            return one(Descriptor(_DESCRIPTORS[name], arguments.at(0, "fget"), arguments.at(1, "fset")))
        if name in ("functools.partial", "types.MethodType"):
            given = replace(arguments, positional=arguments.positional[1:])
            return first.replaced(lambda each: each if each is GUESSED else Partial(each, given))
        return arguments.at(1) if name == "typing.cast" else None

    def _container(self, name: str, arguments: Arguments) -> Values | None:
        containers, first = self.world.containers, arguments.at(0)
        if name in _SEQUENCES:
            in_order = name in ("list", "tuple")
            return one(Container(tuple([(key if in_order else None, item) for key, item in containers.entries(first)])))
        if name in _MAPPINGS:
            more = [(None, arguments.more)] if arguments.more else []
            return one(Container((*containers.entries(first, keyed=True), *arguments.keywords, *more), keyed=True))
        match name:
            case "collections.defaultdict":
                return one(Container(((None, self.world.calls.result(first, Arguments()) or UNKNOWN),), keyed=True))
            case "next":
                stepped = self.world.calls.result(self.world.attributes.special(first, "__next__"), Arguments())
                return (stepped or containers.iterated(first)) | arguments.at(1)
            case "filter":
                return one(Container.of(containers.iterated(arguments.at(1))))
            case "map":
                return one(Container.of(self.world.calls.result(first, self.mapped(arguments)) or UNKNOWN))
            case "itertools.chain":
                return one(Container.of(containers.iterated(arguments.everything())))
            case "enumerate" | "zip" if not arguments.rest:
                columns = [containers.iterated(each) for each in arguments.positional]
                row = [DATA, *columns[:1]] if name == "enumerate" else columns
                return one(Container.of(one(Container(tuple(enumerate(row))))))
        return None

    def mapped(self, arguments: Arguments) -> Arguments:
        """What `map` passes to its function."""
        iterated = self.world.containers.iterated
        return Arguments(
            tuple([iterated(each) or UNKNOWN for each in arguments.positional[1:]]), rest=iterated(arguments.rest)
        )

    def _reflection(self, name: str, arguments: Arguments) -> Values | None:
        first = arguments.at(0)
        match name:
            case "getattr":
                names = arguments.at(1)
                found = union([self.world.attributes.get(first, each) for each in names.strings()])
                return found | arguments.at(2) | (NOTHING if names.constants() else UNKNOWN)
            case "type" if len(arguments.positional) == 1:
                objects = first.replaced(
                    lambda each: each if isinstance(each, Instance) or each is GUESSED else ANYTHING
                )
                return self.world.attributes.class_of(objects)
            case "super":
                classes = [each for each in first if isinstance(each, Class)]
                return union([one(Super(cls, receiver)) for cls in classes for receiver in arguments.at(1)]) or UNKNOWN
            case "object.__new__":
                return first.each(
                    lambda each: one(Instance(each, ANY_ARGUMENTS)) if isinstance(each, Class) else UNKNOWN
                )
            case "importlib.import_module":
                dotted = [each for each in first.strings() if not each.startswith(".")]
                found = union([one(self.world.imports.absolute(each, "")) for each in dotted])
                return found if len(dotted) == len(first) else found | UNKNOWN
        return None

    def _method(self, receiver: Value, name: str, arguments: Arguments) -> Values:
        match receiver:
            case Container():
                return self.world.containers.method(receiver, name, arguments)
            case Descriptor():
                if name == "getter":
                    return one(replace(receiver, callee=arguments.at(0)))
                return one(replace(receiver, setter=arguments.at(0)) if name == "setter" else receiver)
            case Const(str(text)) if name == "format" and text.count("{") == text.count("{}") == len(
                arguments.positional
            ):
                *pieces, last = [one(Const(piece)) for piece in text.split("{}")]
                return joined(
                    [*(each for pair in zip(pieces, arguments.positional, strict=True) for each in pair), last]
                )
            case Const(str(text)) if name in ("lower", "upper"):
                return one(Const(text.lower() if name == "lower" else text.upper()))
        return UNKNOWN if name in ("get", "pop", "values", "items", "copy", "setdefault") else DATA
