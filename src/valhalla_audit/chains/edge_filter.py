"""Which of a frame's edges a trace takes: for one back end, for the backward step, and past special cases."""

from collections.abc import Collection, Iterator

from msgspec import structs

from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.shapes import kernel_backends
from valhalla_audit.link.frames import Device, Expansion, Frame, FrameEdge, FrameStop
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.mistakes import suggestion

_VARIANTS_NAMED = 4


class EdgeFilter:
    """Chooses the edges of each frame. `backend` keeps only the registrations for that back end.

    A *special case* is a kernel for a variant of a back end, where the operator also has an ordinary kernel. It is
    followed only if it is asked for, or with `every_case`.
    """

    def __init__(self, graph: Graph, backend: str, every_case: bool) -> None:
        self.kernels: dict[Symbol, set[str]] = {}  # what registrations name as kernels, with their back ends
        self.has_set_aside = False
        self._graph = graph
        self._backends = graph.backends
        self._every_case = every_case
        self._wanted = self._device(backend) if backend else None

    def steer(self, frame: Frame, expansion: Expansion, is_seeking: bool) -> tuple[list[FrameEdge], list[FrameStop]]:
        """The edges to take and the stops to report, with one more for the special cases that are passed over."""
        edges, stops = expansion.edges, expansion.stops
        if frame.traits.purpose and edges:
            stops = [stop for stop in stops if any(map(self._is_followed, stop.devices))]
        if self._wanted:
            edges = [edge for edge in edges if self._serves(frame, edge, self._wanted)]
        aside = self._special_cases(frame, edges)
        self.has_set_aside |= bool(aside)
        edges = [edge for edge in edges if edge not in aside] if aside else edges
        for edge in edges:
            if (backends := kernel_backends(frame, edge)) is not None and (is_seeking or edge.turn != "backward"):
                self.kernels.setdefault(edge.target.symbol, set()).update(backends)
        return edges, [*stops, *_summary(aside)]

    def reverse(self, edges: Collection[FrameEdge]) -> Iterator[tuple[FrameEdge, bool]]:
        """Swap each operator that has a gradient for that gradient. The flag says that the edge was left as it was."""
        operators = {edge: edge.target.expand() for edge in edges if edge.target.traits.purpose}
        turned = {edge.target.symbol.name for edge, found in operators.items() if found.gradients}
        for edge in edges:
            if edge.turn:
                yield from [(edge, False)] * (edge.turn == "backward")
                continue
            if edge not in operators or edge.target.symbol.name not in turned:
                yield edge, True
                continue
            yield from ((structs.replace(edge, target=gradient), False) for gradient in operators[edge].gradients)
            if operators[edge].is_composite:
                yield structs.replace(edge, confidence="possible"), True

    def _device(self, name: str) -> Device:
        device = self._backends.labelled(name)
        if device.variant or device.backend not in self._backends.ids:
            known = {*self._backends.ids, *self._graph.labels()}
            spelled = next((label for label in sorted(known) if label.lower() == name.lower()), None)
            if spelled is None:
                hint = suggestion(name, known, "back ends") if known else "back ends come from a template's registries"
                raise InputError(f"no back end named {name!r} in this source", hint)
            device = self._backends.labelled(spelled)
        return device

    def _is_followed(self, device: Device) -> bool:
        wanted = self._wanted or Device(device.backend)
        return device.variant in ("", wanted.variant) and (not device.is_specific or device.backend == wanted.backend)

    def _devices(self, edge: FrameEdge) -> list[Device]:
        return [device] if (device := edge.target.traits.device) else list(edge.devices)

    def _serves(self, frame: Frame, edge: FrameEdge, wanted: Device) -> bool:
        label = edge.target.traits.compiled_for
        path = edge.target.symbol.path
        own = Device(self._backends.of_kernel(path, label)) if label else self._backends.holding(path)
        devices = self._devices(edge) or [own]
        if not frame.traits.purpose and not edge.target.traits.purpose:
            # Code that has reached a back end's folder by a registration may go on within it.
            devices.append(wanted if devices[0] == self._backends.holding(frame.symbol.path) else devices[0])
        return any(not device.is_specific or device.backend == wanted.backend for device in devices)

    def _special_cases(self, frame: Frame, edges: list[FrameEdge]) -> dict[FrameEdge, list[Device]]:
        """The edges that only variants take, where the same operator also has an ordinary way."""
        if self._every_case:
            return {}
        asked = self._wanted.variant if self._wanted else ""
        special, ordinary = {}, set()
        for edge in edges:
            if devices := self._devices(edge):
                registered = edge.target if edge.target.traits.purpose else frame
                if all(device.variant not in ("", asked) for device in devices):
                    special[edge] = (registered.symbol.name, devices)
                elif registered.traits.purpose == "kernel":
                    ordinary.add(frame.symbol.name if frame.traits.purpose else registered.symbol.name)
        return {edge: devices for edge, (key, devices) in special.items() if key in ordinary}


def _summary(aside: dict[FrameEdge, list[Device]]) -> Iterator[FrameStop]:
    if aside:
        first = next(iter(aside))
        variants = list(dict.fromkeys(device.variant for devices in aside.values() for device in devices))
        name = ", ".join(variants[:_VARIANTS_NAMED]) + ", ..." * (len(variants) > _VARIANTS_NAMED)
        listed = tuple(
            Step(edge.target.symbol.path, edge.target.symbol.line, edge.target.symbol.name) for edge in aside
        )
        yield FrameStop(
            name, "dynamic", first.path, first.line, "special cases: --backend with a name follows it", listed
        )
