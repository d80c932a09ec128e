"""C++ name lookup: from a point in a file, through classes, bases, namespaces, `using` and includes."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cached_property

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.extract import USING_DIRECTIVES
from valhalla_audit.facts.cpp.schema import CYTHON, Alias, Class, Enum, Fact, Function, Scope, Trait, Variable
from valhalla_audit.facts.cpp.spelling import FUNDAMENTAL, NamePart, TypeName, type_name
from valhalla_audit.index.memo import Memo, memoised
from valhalla_audit.index.reads import Input
from valhalla_audit.link.cpp.catalogue import Catalogue
from valhalla_audit.link.cpp.includes import Includes
from valhalla_audit.link.cpp.made import MacroMade
from valhalla_audit.link.cpp.types import DEPENDENT, PACK, Bindings, Type, Where, class_type, outer_scope, qualified
from valhalla_audit.link.nearness import Nearness, shared_folders
from valhalla_audit.source.selection import is_header

_COMPUTED = re.compile(r"[|+/!?=-]")  # a template argument that is an expression
MAX_DEPTH = 24  # of aliases within aliases, and of bases above bases


class Found(Struct, frozen=True):
    """The declarations that a name means. `owner` is the class, with its template arguments, that has them."""

    facts: tuple[Fact, ...] = ()
    owner: Type | None = None

    @property
    def functions(self) -> list[Function]:
        return [fact for fact in self.facts if type(fact) is Function]

    @property
    def variables(self) -> list[Variable]:
        return [fact for fact in self.facts if type(fact) is Variable]


NOTHING = Found()


def _path(fact: Fact) -> str:
    return fact.path


def _names_type(fact: Fact, name: str) -> bool:
    return isinstance(fact, Class | Alias | Enum) and fact.name == name


class Names:
    """Looks names up, and resolves types as they are spelled, from a `Where`.

    `generated(cls, name)` gives the members that macros inside a class declare.

    `switched` are the names by which macros from outside the tree hand a lambda one of several types.
    """

    def __init__(
        self,
        memo: Memo,
        catalogue: Catalogue,
        includes: Includes,
        nearness: Nearness,
        generated: Callable[[Class, str], list[Fact]],
        made: MacroMade,
        switched: Set[str],
    ) -> None:
        self._switched = switched
        self._catalogue = catalogue
        self._includes = includes
        self._nearness = nearness
        self._generated = generated
        self._made = made
        self.memo = memo

    # Points of view

    @memoised("step", None)
    def owner(self, fact: Fact) -> Type | None:
        """The class that a member belongs to, whether it is written inside that class or not."""
        if qualifier := outer_scope(fact)[len(fact.scope) :]:
            named = self.type("::".join(qualifier), Where(fact.path, fact.scope))
            return named.plain() if named.cls else None
        cls = self._catalogue.enclosing(fact)
        return class_type(cls) if cls else None

    def where(self, fact: Fact, owner: Type | None = None, bindings: Bindings = ()) -> Where:
        """The point from which names in a declaration are looked up.

        `owner` brings the template arguments of its class, and `bindings` its own.
        """
        owner = owner or self.owner(fact)
        own = fact.template if isinstance(fact, Function | Alias) else ()
        names = dict.fromkeys(own, DEPENDENT)
        scope = outer_scope(fact)
        if owner and owner.cls:
            scope = (*outer_scope(owner.cls), owner.cls.name)
            shared = owner.cls.template if fact.has(Trait.MEMBER) else own[: len(owner.cls.template)]
            names |= dict.fromkeys(shared, DEPENDENT)
            if not owner.cls.has(Trait.SPECIALISED):
                names |= zip(shared, owner.arguments, strict=False)
        return Where(fact.path, scope, owner and owner.plain(), tuple((names | dict(bindings)).items()))

    # Types

    def type(self, spelled: str, where: Where) -> Type:
        """What a type means at a point, through every alias. `auto` and `decltype` come back as external names."""
        return self._type(spelled, where) or Type(type_name(spelled).plain)

    @memoised("call", None)
    def _type(self, spelled: str, where: Where) -> Type | None:
        """None for a type that is defined in terms of itself, or through too many others."""
        name = type_name(spelled)
        if name.last.name == "decltype" or _COMPUTED.search(spelled.partition("<")[0]):
            return Type(spelled.replace(" ", ""))
        found = self._named_type(TypeName(name.parts, name.rooted), where)
        if found.cls and found.cls.traits & Trait.MANAGED and not found.pointers:
            found = found.pointed(1)
        if name.pointers or name.const:
            found = structs.replace(found, pointers=found.pointers + name.pointers, const=name.const or found.const)
        return found if name.signature is None else Type("function", "function", arguments=(found,))

    def _named_type(self, name: TypeName, where: Where) -> Type:
        if not name.parts or name.last.name.split()[0] in FUNDAMENTAL or name.last.name[0].isdigit():
            return Type(name.plain)
        first = name.parts[0].name
        bound = next((value for key, value in where.names if key == first), None)
        if bound and (len(name.parts) == 1 or bound.kind == "dependent"):
            return bound
        arguments = self.arguments(name.last, where)
        if len(name.parts) == 1 and (target := dict(where.usings).get(first)):
            meant = self.type(target, structs.replace(where, usings=tuple(u for u in where.usings if u[0] != first)))
            return structs.replace(meant, arguments=arguments) if arguments else meant
        found = self.lookup(name, where, types=True)
        return self.type_from(found, arguments, where) or Type(self._external(name, where), arguments=arguments)

    def _external(self, name: TypeName, where: Where) -> str:
        """The name of what the tree does not define, with an alias of its namespace written out."""
        aliases = self.lookup(TypeName(name.parts[:1]), where, types=True).facts if name.parts[1:] else ()
        if aliases and isinstance(alias := aliases[0], Alias) and "<" not in alias.target:
            return "::".join([type_name(alias.target).plain, *(part.name for part in name.parts[1:])])
        return name.plain

    def arguments(self, part: NamePart, where: Where) -> tuple[Type, ...]:
        """A name's template arguments, with any pack that is known spread among them."""
        given = [(self.type(spelled, where), spelled.endswith("...")) for spelled in part.arguments]
        return tuple(each for of, spread in given for each in (of.arguments if spread and of.name == PACK else (of,)))

    def is_open(self, of: Type) -> bool:
        """Whether a type may still be any of several."""
        return of.kind == "dependent" or (of.kind == "external" and of.name in self._switched)

    def is_for(self, special: Class | Function, arguments: tuple[Type, ...]) -> bool:
        """Whether a full specialisation is the one for these template arguments."""
        own = self.arguments(NamePart("", special.arguments), Where(special.path, outer_scope(special)))
        return bool(own) and not special.template and own == arguments

    def type_from(self, found: Found, arguments: tuple[Type, ...], where: Where) -> Type | None:
        """The type that a lookup's result stands for, given these template arguments; None if it is no type."""
        classes = [fact for fact in found.facts if isinstance(fact, Class)]
        if classes:
            special = [cls for cls in classes if cls.arguments and arguments and self.is_for(cls, arguments)]
            classes = [cls for cls in classes if not cls.has(Trait.REPEATED)] or classes
            classes = special or [cls for cls in classes if not cls.has(Trait.SPECIALISED)] or classes
            classes = [cls for cls in classes if cls.path == where.path] or self._nearness.nearest(
                where.path, classes, _path
            )
            if not arguments and where.owner and where.owner.cls in classes:
                return where.owner
            return class_type(classes[0], arguments)
        for fact in found.facts:
            if isinstance(fact, Alias):
                meant = self.type(
                    fact.target, self.where(fact, found.owner, tuple(zip(fact.template, arguments, strict=False)))
                )
                return structs.replace(meant, arguments=arguments) if arguments and not fact.template else meant
            if isinstance(fact, Enum):
                return Type(qualified(fact), "enum")
        return None

    def bases(self, of: Type) -> tuple[Type, ...]:
        """The direct bases, external ones included."""
        return self._bases(of.plain()) if of.cls and of.cls.bases else ()

    @memoised("step", ())
    def _bases(self, of: Type) -> tuple[Type, ...]:
        cls = of.cls
        assert cls
        names = dict.fromkeys(cls.template, DEPENDENT) | dict(zip(cls.template, of.arguments, strict=False))
        where = Where(cls.path, outer_scope(cls), self.owner(cls), tuple(names.items()))
        bases = (each for base in cls.bases if (each := self.type(base, where)).cls is not cls)
        return tuple(map(Type.plain, bases) if cls.has(Trait.MANAGED) else bases)

    def ancestors(self, of: Type) -> list[Type]:
        """The class, then its direct and indirect bases, nearest first."""
        return (of.cls and of.cls.bases and self._ancestors(of.plain())) or [of.plain()]

    @memoised("step", [])
    def _ancestors(self, of: Type) -> list[Type]:
        found = [of]
        for each in found:
            found += [base for base in self.bases(each) if base not in found and len(found) < 4 * MAX_DEPTH]
        return found

    def derives(self, of: Type, base: Class) -> bool:
        return of.cls is base or any(each.cls is base for each in self.ancestors(of))

    # Names

    def member(self, of: Type, name: str) -> Found:
        """A member of a class or of its bases."""
        return self._member(of.plain(), name) if of.cls else NOTHING

    @memoised("step", NOTHING)
    def _member(self, of: Type, name: str) -> Found:
        ancestors = [(each, each.cls) for each in self.ancestors(of) if each.cls]
        for find in (self._catalogue.members, self._generated):
            for each, cls in ancestors:
                if facts := find(cls, name):
                    return self._through_usings(Found(tuple(facts), each), name, False)
        return NOTHING

    def lookup(self, name: TypeName, where: Where, types: bool = False) -> Found:
        """What a name, qualified or not, means at a point. With `types`, functions and variables are passed over."""
        return self._lookup(name, where, types) if 0 < len(name.parts) < MAX_DEPTH else NOTHING

    @memoised("step", NOTHING)
    def _lookup(self, name: TypeName, where: Where, types: bool) -> Found:
        first, rest = name.parts[0], name.parts[1:]
        if not name.rooted:
            if rest and (bound := dict(where.names).get(first.name)):
                return self._within(bound, rest, where, types)
            if target := dict(where.usings).get(first.name):
                outer = structs.replace(where, usings=tuple(each for each in where.usings if each[0] != first.name))
                return self.lookup(TypeName(type_name(target).parts + rest), outer, types)
            owner = where.owner
            while owner and owner.cls:
                found = self.member(owner, first.name)
                if first.name == owner.cls.name or any(
                    fact.name == found.owner.last for fact in found.facts if found.owner
                ):
                    injected = owner if first.name == owner.cls.name else found.owner
                    found = Found((injected.cls,)) if injected and injected.cls else NOTHING
                if (found := self._narrowed(found, first.name, types or bool(rest))).facts:
                    return self._onwards(found, name.parts, where, types)
                owner = self.owner(owner.cls)
        self._note_own(where.path)
        namespaces: list[list[Scope]] = [[()]] if name.rooted else list(self._namespaces(where))
        for seen in (True, False):
            for level in namespaces:
                matches = [self._in_namespace(scope, name.parts, where, types, seen) for scope in level]
                if facts := tuple(dict.fromkeys(fact for match in matches for fact in match.facts)):
                    return Found(facts, next((match.owner for match in matches if match.owner), None))
        return NOTHING if types else self._made_by_macros(name, where, namespaces)

    def _made_by_macros(self, name: TypeName, where: Where, namespaces: list[list[Scope]]) -> Found:
        made = [*self._made.named(name.last.name), *self._made.pasted(name.last.name, where.path)]
        canonical, written = self._catalogue.canonical, tuple(part.name for part in name.parts[:-1])
        scopes = {canonical(scope + written) for level in namespaces for scope in level} if made else ()
        seen = (each for each in dict.fromkeys(made) if self._includes.sees(where.path, each.path))
        return Found(tuple(each for each in seen if canonical(outer_scope(each)) in scopes)) if made else NOTHING

    def in_namespace(self, scope: Scope, name: str, where: Where) -> Found:
        """What argument-dependent lookup finds in one namespace."""
        self._note_own(where.path)
        return self._in_namespace(scope, (NamePart(name),), where, False, True)

    def _note_own(self, path: str) -> None:
        """Record a source file's own declarations as read. `Catalogue.in_scope` records only the shared ones."""
        if not is_header(path):
            self._catalogue.index.reads.note(Input.DECLARATIONS, path)

    def _namespaces(self, where: Where) -> Iterator[list[Scope]]:
        """The enclosing namespaces, innermost first; each with those that using-directives open into it."""
        opened = self._directives(where.path)
        local = [scope for target in where.opened for scope in _meanings(where.scope, target)]
        for length in range(len(where.scope), -1, -1):
            level = [where.scope[:length]]
            for scope in level:
                level += [other for other in opened.get(scope, ()) if other not in level and len(level) < 64]
            yield level + local if length == 0 else level

    @memoised("fact", {})
    def _directives(self, path: str) -> dict[Scope, list[Scope]]:
        """For each scope, the namespaces that the using-directives of a file and of its headers open into it.

        They need no record of their own for the cache: the input for what a file includes covers them.
        """
        index, opened = self._catalogue.index, dict[Scope, list[Scope]]()
        files, headers_seen = self._opening
        seen = headers_seen(path)
        for other in sorted({*seen, path}) if path in files else seen:
            for directive in index.cpp_unnoted(other).directives:
                scopes = opened.setdefault(directive.scope, [])
                scopes += [s for s in _meanings(directive.scope, directive.target) if s not in scopes]
        return opened

    @cached_property
    def _opening(self) -> tuple[set[str], Callable[[str], list[str]]]:
        """The files that have using-directives, and which of the headers among them a file sees."""
        files = self._catalogue.index.reads.apart(lambda: self._catalogue.files(USING_DIRECTIVES))[0]
        return set(files), self._includes.among(list(filter(is_header, files)))

    def _in_namespace(self, scope: Scope, parts: Sequence[NamePart], where: Where, types: bool, seen: bool) -> Found:
        for number, part in enumerate(parts):
            is_last = number == len(parts) - 1
            facts = self._catalogue.in_scope(part.name, scope)
            if not facts and number and is_last:
                opened = self._directives(where.path).get(scope, ())
                facts = [fact for other in opened for fact in self._catalogue.in_scope(part.name, other)]
            if facts:
                found = self._narrowed(Found(self._reachable(facts, where.path, seen)), part.name, types or not is_last)
                if found.facts:
                    return self._onwards(self._through_usings(found, part.name, types), parts[number:], where, types)
            scope = (*scope, part.name)
        return NOTHING

    def _reachable(self, facts: Sequence[Fact], path: str, seen: bool) -> tuple[Fact, ...]:
        """What the file includes; or, as a last resort, what a header that is generated or absent would bring in."""
        if seen:
            return tuple(fact for fact in facts if self._includes.sees(path, fact.path))
        likely = [
            fact
            for fact in facts
            if is_header(fact.path)
            and fact.scope[:1] != (CYTHON,)
            and (fact.scope or (is_header(path) and shared_folders(path, fact.path) == fact.path.count("/")))
        ]
        nearest = self._nearness.nearest(path, likely, _path)
        is_clear = len({fact.path for fact in nearest}) == 1 or all(type(fact) is not Class for fact in nearest)
        return tuple(nearest) if is_clear else ()

    @staticmethod
    def _narrowed(found: Found, name: str, types: bool) -> Found:
        return Found(tuple(fact for fact in found.facts if _names_type(fact, name)), found.owner) if types else found

    def _through_usings(self, found: Found, name: str, types: bool) -> Found:
        """Replace each `using a::name` with what it brings in, where the tree has that."""
        facts: list[Fact] = []
        owner = found.owner
        for fact in found.facts:
            target = type_name(fact.target) if isinstance(fact, Alias) and not fact.template else None
            if target and len(target.parts) > 1 and target.last == NamePart(name) and not target.pointers:
                brought = self.lookup(target, self.where(fact, found.owner), types)
                facts += brought.facts or (fact,)
                owner = brought.owner if len(found.facts) == 1 and brought.facts else owner
            else:
                facts.append(fact)
        return Found(tuple(dict.fromkeys(facts)), owner)

    def _onwards(self, found: Found, parts: Sequence[NamePart], where: Where, types: bool) -> Found:
        """`found` is what the first part means; look the rest up inside it."""
        first, rest = parts[0], parts[1:]
        if not rest:
            return found
        enums = [f for f in found.facts if isinstance(f, Enum) and any(m.name == rest[0].name for m in f.members)]
        if enums:
            return Found(tuple(enums))
        inside = self.type_from(found, self.arguments(first, where), where)
        alias = found.facts[0]
        if isinstance(alias, Alias) and not (inside and inside.cls):  # of a namespace, or of an enumeration
            place = self.where(alias, found.owner)  # but what is seen there is what the alias's user sees
            place = place if found.owner else structs.replace(place, path=where.path)
            return self.lookup(TypeName((*type_name(alias.target).parts, *rest)), place, types)
        return self._within(inside, rest, where, types) if inside else NOTHING

    def _within(self, of: Type, parts: Sequence[NamePart], where: Where, types: bool) -> Found:
        found = self._narrowed(self.member(of, parts[0].name), parts[0].name, types or len(parts) > 1)
        if of.cls and of.arguments and found.facts and not found.functions and self._may_be_specialised(of.cls):
            return NOTHING  # a trait: the answer may be a specialisation's, and which one applies is not worked out
        if not found.facts and of.cls:  # a nested class may be defined outside its parent
            self._note_own(where.path)
            nested = self._catalogue.in_scope(parts[0].name, (*outer_scope(of.cls), of.cls.name))
            found = Found(self._reachable([fact for fact in nested if isinstance(fact, Class)], where.path, True))
        return self._onwards(found, parts, where, types) if found.facts else NOTHING

    def _may_be_specialised(self, cls: Class) -> bool:
        if cls.has(Trait.SPECIALISED) and not cls.template:
            return False
        return any(type(each) is Class and each.has(Trait.SPECIALISED) for each in self._catalogue.named(cls.name))


def _meanings(scope: Scope, target: str) -> list[Scope]:
    """The namespaces that a name written in `scope` may mean, innermost first."""
    name = type_name(target)
    path = tuple(part.name for part in name.parts)
    return [path] if name.rooted else [scope[:length] + path for length in range(len(scope), -1, -1)]
