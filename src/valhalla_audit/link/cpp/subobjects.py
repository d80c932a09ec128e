"""The bases and fields that are built and destroyed with an object, though no line calls for it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, Function, Trait, Variable
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Reader, Reading, Selection
from valhalla_audit.link.cpp.targets import MAX_OVERRIDERS, Targets, steps
from valhalla_audit.link.cpp.trails import line_naming, through_aliases
from valhalla_audit.link.cpp.types import Type, Where, class_type, without_bounds
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence
from valhalla_audit.model.condition import conjoin

_MAX_INSTANCES = 3  # of one template, each inside the last: past this it is a recursion that adds no code


class Subobject(Struct, frozen=True):
    """A direct base, or a field; of an array, one element. `step` is the line that declares it."""

    type: Type
    step: Step
    field: Variable | None = None
    condition: str = ""


class Implied(Struct, frozen=True):
    """Something that runs implicitly: a constructor, a destructor, a field's default initialiser, or else a stop."""

    runs: Selection | Variable | Targets
    owner: Type
    via: tuple[Step, ...] = ()
    confidence: Confidence = "exact"
    condition: str = ""

    def inside(self, part: Subobject) -> Implied:
        return structs.replace(self, via=(part.step, *self.via), condition=conjoin(part.condition, self.condition))

    def doubted(self) -> Implied:
        return structs.replace(self, confidence="possible")


class Subobjects:
    """Works out what building or destroying an object runs for its bases and fields.

    An implicit or defaulted constructor or destructor has no lines, so what it runs is given in its place.
    """

    def __init__(self, cpp: Reader) -> None:
        self._cpp = cpp
        self.memo = cpp.memo

    def of(self, whole: Type, seen_from: str = "") -> tuple[Subobject, ...]:
        """The direct bases and the fields of a class, in the order of construction.

        `seen_from` is a file that may define a type which the class's own file only declares.
        """
        return self._of(whole.plain(), seen_from)

    @memoised("fact", ())
    def _of(self, whole: Type, seen_from: str) -> tuple[Subobject, ...]:
        cpp, cls = self._cpp, whole.cls
        assert cls
        found = [
            Subobject(base, Step(cls.path, line_naming(cpp, cls.path, cls.line, base.last), "base class"))
            for base in cpp.names.bases(whole)
        ]
        for field in cpp.catalogue.inside(cls, cpp.index.cpp(cls.path).variables):
            if not field.has(Trait.STATIC | Trait.VARIANT):
                spelled, where = without_bounds(field.type), cpp.names.where(field, whole)
                of = cpp.names.type(spelled, where)
                if seen_from and of.arguments and not _has_class(of):
                    of = cpp.names.type(spelled, structs.replace(where, path=seen_from))
                step = Step(field.path, field.line, f"the field {field.name}")
                condition = cpp.catalogue.condition(field.path, field.line)
                found.append(Subobject(of.pointed(1) if spelled.endswith("&") else of, step, field, condition))
        return tuple(found)

    def is_written(self, functions: Collection[Function]) -> bool:
        """Whether one of these constructors or destructors has code of its own, in the tree or elsewhere."""
        return any(self._cpp.definitions.defaulted(each) is None for each in functions)

    # Construction

    def constructing(self, part: Subobject, whole: Type, outer: tuple[Class | None, ...] = ()) -> Iterator[Implied]:
        """What runs for a base or field that no initialiser of a constructor names."""
        cpp, field = self._cpp, part.field
        is_object = part.type.cls is not None and not part.type.pointers
        if field is None or field.value is None:
            found = self._default(part.type, outer) if is_object else []
        elif is_object or cpp.bodies.mentions(field, "(") or cpp.bodies.mentions(field, "new"):
            reading = cpp.reading(field, whole)
            if any(isinstance(node, ir.Call | ir.New) or _is_temporary(node) for node in reading.nodes):
                yield Implied(field, whole, condition=part.condition)
            value = reading.body.value if is_object else None
            given = reading.initialising(value) if value else None
            if given:
                selection = reading.construct(part.type, given)
                found = [Implied(selection, part.type)] if selection.functions else []
            else:
                found = [] if given is None else self._default(part.type, outer)
        else:
            return
        aliases = (
            through_aliases(cpp, part.step, field.type, cpp.names.where(field), part.type) if field and found else ()
        )
        for each in found:
            yield structs.replace(each, via=(*aliases, *each.via)).inside(part)

    def _default(self, of: Type, outer: tuple[Class | None, ...]) -> list[Implied]:
        assert of.cls
        if outer.count(of.cls) >= _MAX_INSTANCES:
            return []
        selection = self._cpp.read_text("", Where(of.cls.path), of.cls.line).construct(of, ())
        if self.is_written(selection.functions):
            return [Implied(selection, of)]
        return self._memberwise(of.plain(), (*outer, of.cls))

    def _memberwise(self, whole: Type, outer: tuple[Class | None, ...]) -> list[Implied]:
        return _once(each for part in self.of(whole) for each in self.constructing(part, whole, outer))

    @memoised("fact", ())
    def _default_constructed(self, whole: Type) -> tuple[Implied, ...]:
        return tuple(self._memberwise(whole, (whole.cls,)))

    def left_to_default(self, reading: Reading, chosen: Selection, given: Sequence[ir.Expression]) -> Sequence[Implied]:
        """What building an object runs where its class has no written constructor to run it."""
        assert chosen.constructs
        whole, given = chosen.constructs.plain(), reading.spread(given)
        assert whole.cls
        if chosen.functions and chosen.owner and chosen.owner.cls is not whole.cls:  # it inherits this constructor
            left = [part for part in self.of(whole) if part.type.cls is not chosen.owner.cls or part.field]
        elif self.is_written(chosen.functions):
            return ()
        elif not given:
            return self._default_constructed(whole)
        elif any(map(ir.is_pack, given)):
            return [each.doubted() for each in self._default_constructed(whole)]
        elif self._cpp.catalogue.members(whole.cls, whole.cls.name) or _may_be_copy(reading, whole, given):
            return ()
        elif named := {each.name for each in given if isinstance(each, ir.Designated)}:
            left = [part for part in self.of(whole) if not part.field or part.field.name not in named]
        else:
            left = list(self.of(whole)[len(given) :])
        return _once(each for part in left for each in self.constructing(part, whole, (whole.cls,)))

    # Destruction

    @memoised("fact", ())
    def destroyed(self, of: Type) -> tuple[Implied, ...]:
        """What the end of an object's life runs. One that is not `exact` may be of any subclass."""
        return tuple(_once(self._destroying(of, (), set())))

    @memoised("fact", ())
    def destroyed_after(self, whole: Type, path: str) -> tuple[Implied, ...]:
        """What runs after the body of a destructor, which `path` holds."""
        return tuple(_once(self._parts_destroyed(whole, path, (), set())))

    def _parts_destroyed(self, whole: Type, path: str, outer: tuple[Class, ...], seen: set[Type]) -> Iterator[Implied]:
        for part in reversed(self.of(whole, path if whole.cls and path != whole.cls.path else "")):
            yield from (each.inside(part) for each in self._destroying(_exactly(part.type), outer, seen))

    def _destroying(self, of: Type, outer: tuple[Class, ...], seen: set[Type]) -> Iterator[Implied]:
        if of.pointers or of in seen or not _has_class(of) or outer.count(of.cls) >= _MAX_INSTANCES:
            return
        seen.add(of)
        if of.cls is None:
            yield from (each.doubted() for each in self._contents_destroyed(of, outer, seen))
            return
        subclasses, unlisted = ([], None) if of.exact else self._subclasses(of.plain())
        declared = self._destructors(of.cls)
        if self.is_written(declared):
            own = [Implied(Selection(f"{of.name}::~{of.last}", declared, of, receiver=_exactly(of)), of)]
        else:
            defaulted = declared and self._cpp.definitions.defaulted(declared[0])
            own = list(self._parts_destroyed(of.plain(), defaulted.path if defaulted else "", (*outer, of.cls), seen))
        yield from (each.doubted() if subclasses else each for each in own)
        for cls in subclasses:
            yield from (each.doubted() for each in self._destroying(_exactly(class_type(cls)), outer, seen))
        if unlisted:
            yield Implied(unlisted, of)

    def _contents_destroyed(self, holder: Type, outer: tuple[Class, ...], seen: set[Type]) -> Iterator[Implied]:
        """A standard container or owner may be empty, so none of this is sure to run."""
        if holder.last != "unique_ptr":
            for each in standard.contents(holder):
                yield from self._destroying(_exactly(each), outer, seen)
        elif len(holder.arguments) == 1 or holder.arguments[1].last == "default_delete":
            yield from self._destroying(holder.arguments[0].plain(), outer, seen)
        elif (deleter := holder.arguments[1]).cls and (
            found := self._cpp.names.member(deleter, "operator()")
        ).functions:
            yield Implied(Selection(f"{deleter.name}::operator()", tuple(found.functions), found.owner), deleter)

    @memoised("fact", ([], None))
    def _subclasses(self, of: Type) -> tuple[list[Class], Targets | None]:
        """The subclasses that a virtual destructor may lead to and that add to it, and a stop for any left out."""
        cpp = self._cpp
        assert of.cls
        declared = (each for base in cpp.names.ancestors(of) if base.cls for each in self._destructors(base.cls))
        if not any(each.has(Trait.VIRTUAL) for each in declared):
            return [], None
        subclasses = cpp.nearness.preferred(of.cls.path, cpp.definitions.subclasses(of.cls), lambda cls: cls.path)
        written = [cls for cls in subclasses if self.is_written(self._destructors(cls))]
        listed, left = ([], written) if len(written) > MAX_OVERRIDERS else (written, [])
        if not left:
            implicit = [cls for cls in subclasses if cls not in written and self._has_more_to_destroy(cls, of.cls)]
            listed, left = (written, implicit) if len(written + implicit) > MAX_OVERRIDERS else (written + implicit, [])
        detail = f"a virtual call with {len(listed + left)} overriders"
        return listed, Targets([], "dynamic", detail, steps(left)) if left else None

    def _has_more_to_destroy(self, cls: Class, base: Class) -> bool:
        parts = (
            part for part in self.of(class_type(cls)) if part.field or not self._cpp.names.derives(part.type, base)
        )
        return any(self._needs_destruction(part.type) for part in parts)

    @memoised("fact", False)
    def _needs_destruction(self, of: Type) -> bool:
        """Whether destroying a type may run code. Subclasses are not opened: this is asked to choose among them."""
        if of.pointers or of.cls is None:
            inner = of.arguments if of.last == "unique_ptr" else standard.contents(of)
            return not of.pointers and any(map(self._needs_destruction, inner))
        declared = self._destructors(of.cls)
        if self.is_written(declared) or any(each.has(Trait.VIRTUAL) for each in declared):
            return True
        return any(part.type.cls is not of.cls and self._needs_destruction(part.type) for part in self.of(of.plain()))

    def _destructors(self, cls: Class) -> tuple[Function, ...]:
        return tuple(each for each in self._cpp.catalogue.members(cls, f"~{cls.name}") if isinstance(each, Function))


def _exactly(of: Type) -> Type:
    return structs.replace(of, const=False, exact=of.cls is not None)


def _has_class(of: Type) -> bool:
    return of.cls is not None or any(map(_has_class, of.arguments))


def _may_be_copy(reading: Reading, whole: Type, given: Sequence[ir.Expression]) -> bool:
    if len(given) > 1 or isinstance(given[0], ir.Designated):
        return False
    source = reading.type_of(given[0])
    return source is None or not (source.pointers or standard.category(source) or source.kind == "enum")


def _is_temporary(node: ir.Node) -> bool:
    return isinstance(node, ir.Braces) and bool(node.type)


def _once(implied: Iterator[Implied]) -> list[Implied]:
    """Drop repeats, so that ten fields of one class make one edge."""
    found: dict[object, Implied] = {}
    for each in implied:
        found.setdefault((id(each.runs) if isinstance(each.runs, Targets) else each.runs, each.condition), each)
    return list(found.values())
