"""What a Cython module offers to Python, as rows of `api_mapping.csv`."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from valhalla_audit.facts.cython.tempita import UNKNOWN
from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.mangling import mangled
from valhalla_audit.facts.python.walk import blocks, dotted
from valhalla_audit.index.index import Index
from valhalla_audit.link.cython.modules import Modules
from valhalla_audit.link.cython.pure import CONDITION, as_compiled, pure_modules
from valhalla_audit.model.bindings import UNEXPORTED, UNKNOWN_NAME, Binding, BindingKind
from valhalla_audit.model.condition import conjoin

MECHANISM = "cython"

_CONSTRUCTORS = ("__init__", "__cinit__", "__new__")
_KINDS: dict[str, BindingKind] = {
    "property": "property", "cached_property": "property", "staticmethod": "static_method",
    "classmethod": "static_method",
}  # fmt: skip
_AT_IMPORT = "(decided at import)"  # the condition of what an ordinary `if` or a handler defines

_Placed = tuple[str, py.Statement, str]  # with its path and its condition


def cython_rows(index: Index, modules: Modules) -> Iterator[Binding]:
    for path in modules.all():
        parts, own = modules.units.parts(path), modules.units.with_included(path)
        everything = [each for part in parts for each in _placed(part, index.python(part).body)]
        declared = [each for each in everything if isinstance(each[1], py.ClassDef)]
        yield from _rows(modules.name(path), [each for each in everything if each[0] in own], declared, False)
    for path in pure_modules(index, modules.units):
        typed = modules.units.parts(path)[1:]
        declared = [each for part in typed for each in _placed(part, index.python(part).body)]
        c_only = {name for part in typed for name in index.python(part).c_only}
        scope = list(_placed(path, index.python(path).body))
        rows = _rows(modules.name(path), scope, declared, False, c_only)
        yield from (structs.replace(row, condition=conjoin(CONDITION, row.condition)) for row in rows)


def _placed(path: str, body: Sequence[py.Statement], condition: str = "") -> Iterator[_Placed]:
    for statement in body:
        yield path, statement, condition
        is_chosen = isinstance(statement, py.If) and not isinstance(statement.branches[0].test, py.Opaque)
        for at, block in enumerate(blocks(statement)):
            yield from _placed(
                path, block, _AT_IMPORT if is_chosen or (at and type(statement) is py.Try) else condition
            )


def _rows(
    owner: str, scope: list[_Placed], declared: list[_Placed], in_class: bool, c_only: set[str] | None = None
) -> Iterator[Binding]:
    """The bindings of a module's or a class's body.

    `declared` are the module's classes, among them those in which its `.pxd` file lists the attributes. `c_only`
    is given for a `.py` file.
    """
    named: dict[str, list[Binding]] = {}
    for path, written, condition in scope:
        statement = written if c_only is None else as_compiled(written, c_only)
        match statement:
            case py.FunctionDef(compiled=py.Compiled(is_visible=True) as compiled):
                name, kind = mangled(statement.name, statement.in_class), _kind(statement, in_class)
                if kind and (name not in named or condition or compiled.condition):
                    row = _row(
                        owner, name, kind, path, statement.line, conjoin(condition, compiled.condition), compiled.doc
                    )
                    named.setdefault(name, []).append(row)
            case py.ClassDef(compiled=py.Compiled() as compiled):
                home, condition = owner if compiled.is_visible else UNEXPORTED, conjoin(condition, compiled.condition)
                row = _row(home, statement.name, "class", path, statement.line, condition, compiled.doc)
                named.setdefault(statement.name, []).extend([row] * compiled.is_visible)
                dotted_name = f"{home}.{statement.name}"
                yield from _rows(dotted_name, list(_placed(path, statement.body, condition)), declared, True, c_only)
                own = [] if c_only is None else [(path, statement, condition)]
                yield from _fields(dotted_name, statement.name, [*declared, *own], condition)
            case py.Assign([py.Name(name, line)], py.Extern(is_visible=True) as function):
                row = _row(owner, name, "function", path, line, condition, "")
                named[name] = [structs.replace(row, native_symbol=function.name, native_path="", native_line=0)]
            case py.Assign(targets, value, line, is_static=False) if value:
                wrapper, meant = _aliased(value)
                for name in (each.name for each in targets if isinstance(each, py.Name)):
                    if meant in named:
                        named[name] = [
                            structs.replace(
                                row,
                                python_name=f"{owner}.{name}",
                                kind=wrapper or row.kind,
                                binding_path=path,
                                binding_line=line,
                            )
                            for row in named[meant]
                        ]
            case py.Delete(targets):
                for target in targets:
                    named.pop(dotted(target), None)
    yield from (row for rows in named.values() for row in rows)


def _kind(function: py.FunctionDef, in_class: bool) -> BindingKind | None:
    """The kind of binding that a function is; None for one that Python cannot call by its name."""
    decorators = [dotted(each).rpartition(".")[2] for each in function.decorators]
    if function.name == "__dealloc__" or not {"setter", "deleter", "overload"}.isdisjoint(decorators):
        return None
    plain: BindingKind = "constructor" if function.name in _CONSTRUCTORS else "method"
    return next((_KINDS[each] for each in decorators if each in _KINDS), plain) if in_class else "function"


def _aliased(value: py.Expression) -> tuple[BindingKind | None, str]:
    """For an assignment such as `size = property(get_size)`, the kind that it makes and the name that it wraps."""
    match value:
        case py.Name(name):
            return None, name
        case py.Call(py.Name(wrapper), [py.Argument(py.Name(name)), *_]) if wrapper in _KINDS:
            return _KINDS[wrapper], name
    return None, ""


def _fields(owner: str, name: str, declared: list[_Placed], condition: str) -> Iterator[Binding]:
    for path, cls, _ in declared:
        if isinstance(cls, py.ClassDef) and cls.name == name and cls.compiled:
            for each in cls.compiled.fields or ():
                yield _row(owner, each.name, "property", path, each.line, conjoin(condition, each.condition), "")


def _row(owner: str, name: str, kind: BindingKind, path: str, line: int, condition: str, doc: str) -> Binding:
    whole = f"{owner}.{name}"
    symbol = UNKNOWN_NAME if UNKNOWN in whole else whole.removeprefix(f"{UNEXPORTED}.")
    return Binding(
        UNKNOWN_NAME if UNKNOWN in whole else whole,
        kind,
        symbol,
        MECHANISM,
        path,
        line,
        path,
        line,
        condition,
        doc.strip(),
    )
