"""The kernels that a body starts without calling them: it names one, hands on a functor, or looks one up."""

import re
from collections.abc import Iterator

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.extract import GIVEN
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import standard, trails
from valhalla_audit.link.cpp.kernel_names import MAX_KERNELS, KernelNames, is_handed_on
from valhalla_audit.link.cpp.launches import Launches
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.targets import Callee, Targets, steps, targets
from valhalla_audit.link.cpp.types import Where, qualified
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import EdgeKind

UNFOLLOWED = "a launch whose kernel was not found"

_QUALIFIED = re.compile(r"(?:[A-Za-z_]\w*::)*([A-Za-z_]\w*)")


class Launch(Struct):
    """One way in which a line starts kernels, or stops trying to. `token` is the word on the line that shows it.

    `name` is that of the stop, if there is one. Without `dtypes`, the element types are worked out from the call.
    """

    token: str
    found: Targets
    name: str = ""
    via: tuple[Step, ...] = ()
    kind: EdgeKind = "launch"
    dtypes: tuple[str, ...] | None = None


class LaunchSites:
    """Finds the launches in one body. `function` is the function whose body it is, if any."""

    def __init__(
        self, reading: Reading, function: Function | None, launches: Launches, kernel_names: KernelNames | None
    ) -> None:
        self._reading = reading
        self._cpp = reading.cpp
        self._launches = launches
        self._kernel_names = kernel_names
        self._own_name = function.name if function else ""

    def at_name(self, name: ir.Name, is_callee: bool) -> list[Launch]:
        """The launches that one name implies. Host code names a kernel only to start it, however indirectly.

        Of a name that is called, only the template arguments count here.
        """
        spelled = name.spelled.partition("<")[2] if is_callee else name.spelled
        if "<" not in name.spelled and (
            is_callee or not (spelled == self._own_name or self._launches.may_be_kernel(name.last))
        ):
            return []
        return (
            [*self._named(spelled), *self._functors(name), *self._keyed(spelled), *self._given(name)]
            if name.local is None
            else []
        )

    def kernels(self, selection: Selection) -> Targets:
        """The definitions of every overload of a kernel, since nothing says which is meant."""
        each = [targets(self._reading, structs.replace(selection, functions=(one,))) for one in selection.functions]
        callees = list(dict.fromkeys(callee for found in each for callee in found.callees))
        return Targets(callees) if callees else each[0]

    def kernel_given(self, call: ir.Call, selection: Selection) -> ir.Expression | None:
        """The argument that is the kernel, if the call is to a declared launcher."""
        launcher = self._launches.launcher(selection.name)
        if launcher is None or launcher.kernel is None:
            return None
        given = next(iter(call.arguments[launcher.kernel :]), None)
        # A macro from outside the tree may shield the commas of its template arguments, as `HIP_KERNEL_NAME` does.
        is_shielded = isinstance(given, ir.Call) and ir.called_name(given).isupper() and len(given.arguments) == 1
        given = given.arguments[0] if is_shielded and isinstance(given, ir.Call) else given
        return None if isinstance(given, ir.Name) and given.local and self._is_looked_up(given.local) else given

    def _is_looked_up(self, local: ir.Declare) -> bool:
        """Whether the body has a variable filled with the kernel of some name. That lookup is then the launch."""
        calls = (node for node in self._reading.nodes if isinstance(node, ir.Call) and node.arguments)
        lookups = (call for call in calls if (by := self._launches.launcher(ir.called_name(call))) and by.name)
        return any(getattr(node, "local", None) is local for call in lookups for node in ir.walk(call.arguments[0]))

    def looked_up(self, call: ir.Call, selection: Selection) -> Iterator[Launch]:
        """The launches of a call that looks a kernel up by a string."""
        names = self._kernel_names
        if names and (name := names.name_argument(call, selection)):
            found, token = names.named(self._reading, name), ir.called_name(call)
            for each in found if len(found) <= MAX_KERNELS else ():
                yield Launch(token, Targets([Callee(each.kernel)]), via=each.via, dtypes=each.dtypes)
            if len(found) > MAX_KERNELS or not (found or is_handed_on(name)):
                listed = steps([each.kernel for each in found])
                yield Launch(token, Targets([], "dynamic", "a kernel is looked up by a computed name", listed))

    def _named(self, spelled: str) -> Iterator[Launch]:
        names, where, last = self._cpp.names, self._reading.where, type_name(spelled).last
        for found in _QUALIFIED.finditer(spelled):
            functions = (
                names.lookup(type_name(found[0]), where).functions if self._launches.may_be_kernel(found[1]) else ()
            )
            if kernels := tuple(filter(self._launches.is_kernel, functions)):
                given = names.arguments(last, where) if last.name == found[1] else ()
                bindings = tuple(zip(kernels[0].template, given, strict=False))
                yield Launch(found[1], self.kernels(Selection(qualified(kernels[0]), kernels, bindings=bindings)))

    def _given(self, name: ir.Name) -> Iterator[Launch]:
        """A template may call any other function that is one of its arguments."""
        names, where = self._cpp.names, self._reading.where
        for spelled in (each.lstrip("&") for each in type_name(name.spelled).last.arguments):
            of, given = names.type(spelled, where), type_name(spelled)
            if of.kind != "external" or of.pointers or standard.category(of) or not given.last.name.isidentifier():
                continue
            found = names.lookup(given, where)
            functions = tuple(each for each in found.functions if not self._launches.is_kernel(each))
            if functions and given.last.name != self._own_name:
                selection = Selection(qualified(functions[0]), functions, found.owner)
                yield Launch(given.last.name, targets(self._reading, selection), selection.name, kind="callback")

    def _functors(self, name: ir.Name) -> Iterator[Launch]:
        """A library's launcher runs a method of its first template argument."""
        launcher, names = self._launches.launcher(name.text), self._cpp.names
        if launcher is None or not launcher.runs or self._reading.find(name).functions:
            return
        given = names.arguments(type_name(name.spelled).last, self._reading.where)[:1]
        methods = [(of, names.member(of, launcher.runs)) for each in given for of in standard.alternatives(each)]
        for of, found in methods:
            if found.functions and found.owner and (cls := found.owner.cls):
                selection = Selection(
                    qualified(found.functions[0]), tuple(found.functions), found.owner, receiver=of.plain()
                )
                via = (Step(cls.path, cls.line, "the class that it is given"),)
                yield Launch(name.last, self.kernels(selection), via=via)
        if not any(found.functions for _, found in methods):
            yield Launch(name.last, Targets([], "dynamic", UNFOLLOWED), name.text)

    def _keyed(self, spelled: str) -> Iterator[Launch]:
        """A function that names itself, other than to call itself, may be the key of a registry of devices.

        `REGISTER(relu, CUDA, relu_cuda)` outside functions, and `DISPATCH(relu, x)` inside `relu`, are such a pair.
        """
        cpp, key = self._cpp, self._own_name
        if not key or key not in spelled or key not in _QUALIFIED.findall(spelled):
            return
        uses = (use for facts in cpp.catalogue.offering(GIVEN + key) for use in facts.uses)
        for use in cpp.catalogue.active([use for use in uses if key in use.arguments and use.function is None]):
            for name in (type_name(each.lstrip("&")) for each in use.arguments[use.arguments.index(key) + 1 :]):
                if functions := cpp.names.lookup(name, Where(use.path, use.scope)).functions:
                    line = trails.line_naming(cpp, use.path, use.line, name.last.name, use.end_line)
                    found = targets(self._reading, Selection(qualified(functions[0]), tuple(functions)))
                    yield Launch(key, found, name.plain, (Step(use.path, line, "registered under it"),), "registry")
