"""The frames that a C++ name, place or file stands for."""

from valhalla_audit.facts.cpp.schema import Class, Function, Trait
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type, class_type, qualified
from valhalla_audit.link.frames import FixedFrame, Frame, FrameEdge
from valhalla_audit.locate.grep import Query, cpp_definitions


class CppFrontEnd:
    """The `FrontEnd` through which the linker asks for C++ frames."""

    def __init__(self, cpp: CppResolver) -> None:
        self._cpp = cpp

    def definitions(self, path: str) -> list[Frame]:
        return list(map(self._cpp.frame, [*self._cpp.catalogue.definitions(path), *self._cpp.made.kernels(path)]))

    def entries(self, name: str) -> list[Frame]:
        return entries(self._cpp, name)

    def at(self, path: str, line: int) -> Frame | None:
        function = self._cpp.function_at(path, line)
        return self._cpp.frame(function) if function else None


def entries(cpp: CppResolver, name: str) -> list[Frame]:
    """Each function or class that the name, or its end, matches. A method may be named through a derived class."""
    query = Query(name)
    facts = cpp.catalogue.active([each.fact for each in cpp_definitions(cpp.index, query) if each.fact])
    classes = [fact for fact in facts if isinstance(fact, Class) and not fact.has(Trait.SPECIALISED)]
    functions = [each for fact in facts if isinstance(fact, Function) for each in cpp.definitions.of(fact)]
    if not facts and query.last.isidentifier():
        functions = [each for each in cpp.made.anywhere(query.last) if each.body and query.matches(qualified(each))]
    if classes:
        functions = [each for each in functions if (owner := cpp.names.owner(each)) is None or owner.last != each.name]
    found: list[Frame] = [*(_class_entry(cpp, cls) for cls in classes), *map(cpp.frame, dict.fromkeys(functions))]
    if not found and len(query.parts) > 1:
        owners = (each.fact for each in cpp_definitions(cpp.index, Query("::".join(query.parts[:-1]))))
        for owner in (class_type(fact) for fact in owners if isinstance(fact, Class)):
            inherited = cpp.names.member(owner, query.last).functions
            found += [cpp.frame(each, owner) for method in inherited for each in cpp.definitions.of(method)]
    return found


def _class_entry(cpp: CppResolver, cls: Class) -> Frame:
    """The frame of a class that is named as an entry. It leads to the constructors and to `operator()`."""
    of = Type(class_type(cls).name, "class", cls, exact=True)
    edges = [
        FrameEdge(
            cpp.frame(each, of),
            "construct" if name == cls.name else "protocol",
            "possible",
            cls.path,
            cls.line,
            cls.name,
        )
        for name in (cls.name, "operator()")
        for declared in cpp.names.member(of, name).functions
        for each in cpp.definitions.of(declared)
    ]
    return FixedFrame(cpp.symbol(cls), tuple(edges))
