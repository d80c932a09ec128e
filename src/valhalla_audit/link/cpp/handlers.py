"""Exceptions: the type that a `throw` throws, and what the handlers of a `try` do with it."""

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.standard import category
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.link.frames import Catch, Thrown
from valhalla_audit.model.anchors import Step

_SUBCLASSES = {
    "exception": """logic_error runtime_error bad_alloc bad_cast bad_function_call bad_optional_access
        bad_variant_access bad_expected_access bad_typeid bad_weak_ptr bad_exception""",
    "logic_error": "invalid_argument domain_error length_error out_of_range future_error",
    "runtime_error": """range_error overflow_error underflow_error system_error regex_error format_error
        chrono::nonexistent_local_time chrono::ambiguous_local_time""",
    "system_error": "ios_base::failure ios::failure ifstream::failure ofstream::failure filesystem::filesystem_error",
    "bad_alloc": "bad_array_new_length",
    "bad_cast": "bad_any_cast",
}
_STANDARD_BASES = {subclass: base for base, subclasses in _SUBCLASSES.items() for subclass in subclasses.split()}
_SETTING = ("PyErr_SetString", "PyErr_Format", "PyErr_SetObject", "PyErr_SetNone", "set_error")
_LIBRARIES = ("pybind11::", "nanobind::")
_NEXT_OVERLOAD = ("::next_overload", "::reference_cast_error")  # the library catches these, and tries the next
_EXCEPTION = "PyExc_"


def _name(of: Type) -> str:
    return (
        f"std::{of.name}"
        if of.kind == "external" and (of.name in _STANDARD_BASES or of.name == "exception")
        else of.name
    )


def _is_known(name: str) -> bool:
    """Whether all the bases of a class from outside the tree are known."""
    return name.startswith(_LIBRARIES) or name == "std::exception" or name.removeprefix("std::") in _STANDARD_BASES


def thrown(reading: Reading, node: ir.Throw, caught_by: tuple[Catch, ...]) -> Thrown:
    """What a `throw` throws, with the bases by which a handler could catch it."""
    value = node.value
    of = reading.type_of(value) if value else None
    spelled = value.callee.spelled if isinstance(value, ir.Call) and isinstance(value.callee, ir.Name) else node.type
    of = of or (reading.type(spelled) if spelled else None)
    ancestors = reading.cpp.names.ancestors(of) if of and of.kind != "dependent" else []
    names = [_name(each) for each in ancestors]
    for name in names:
        if name.startswith("std::") and name[5:] in _STANDARD_BASES:
            names.append(f"std::{_STANDARD_BASES[name[5:]]}")
        elif name.startswith(_LIBRARIES) and not name.endswith(_NEXT_OVERLOAD):
            names.append("std::exception" if name.endswith(("already_set", "python_error")) else "std::runtime_error")
    is_foreign = any(
        each.kind == "external" and not _is_known(_name(each)) and not category(each) for each in ancestors
    )
    path, condition = reading.body.path, reading.condition(node)
    return Thrown("".join(names[:1]), path, node.line, condition, tuple(names[1:]), is_foreign, caught_by)


def catches(reading: Reading, node: ir.Try) -> tuple[Catch, ...]:
    """The handlers of a `try`: what each catches, which Python error it sets, and whether it rethrows."""
    found = []
    for handler in node.handlers:
        inside = list(ir.walk(handler.body))
        setting = [
            each for each in inside if isinstance(each, ir.Call) and ir.called_name(each) in _SETTING and each.arguments
        ]
        raised = (ir.bare(each.arguments[0]) for each in setting)
        names = (
            each.last.removeprefix(_EXCEPTION)
            if isinstance(each, ir.Name) and each.last.startswith(_EXCEPTION)
            else "?"
            for each in raised
        )
        python = list(dict.fromkeys(names))
        passes = any(isinstance(each, ir.Throw) and each.value is None and not each.macro for each in inside)
        caught = _name(reading.type(handler.caught.type)) if handler.caught else ""
        step = Step(reading.body.path, handler.line, "caught here")
        found.append(Catch(caught, "" if "?" in python else " or ".join(python), bool(python), passes, step))
    return tuple(found)
