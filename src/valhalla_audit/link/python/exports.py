"""Resolve a call that another tree makes into this tree's Python."""

from __future__ import annotations

from msgspec.structs import replace

from valhalla_audit.link.frames import Frame
from valhalla_audit.link.python.expansion import Tracer
from valhalla_audit.link.python.frames import ClassFrame
from valhalla_audit.link.python.values import ANY_ARGUMENTS, Module, Values, one


def exported(world: Tracer, name: str) -> list[Frame]:
    """The frames that a call of an absolute dotted name runs.

    `()` in the name stands for the result of a call, as in `torch.zeros().sum`.
    """
    package, *steps = name.replace("()", ".()").split(".")
    if not steps or not world.layout.top_level(package):
        return []
    values = one(world.imports.absolute(package, ""))
    for step in steps:
        values = _step(world, values, step)
    frames = world.entries.frames(values.where(lambda each: not isinstance(each, Module)))
    # Calling a class only builds the object.
    return [replace(each, called=False) if type(each) is ClassFrame and each.built else each for each in frames]


def _step(world: Tracer, values: Values, step: str) -> Values:
    return world.calls.result(values, ANY_ARGUMENTS) if step == "()" else world.entries.member(values, step)
