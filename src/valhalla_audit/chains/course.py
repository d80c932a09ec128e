"""Which of a frame's hops a trace takes: for one back end, for the backward step, and past special cases."""

from collections.abc import Collection, Iterator

from msgspec import structs

from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.shapes import kernel_backends
from valhalla_audit.link.frames import Device, Expansion, Frame, Halt, Hop
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.mistakes import suggestion

_VARIANTS_NAMED = 4


class Course:
    """`backend` keeps only that one's registrations. With `every_case`, special cases are followed like the rest."""

    def __init__(self, graph: Graph, backend: str, every_case: bool) -> None:
        self.kernels: dict[Symbol, set[str]] = {}  # what registrations name as kernels, with their back ends
        self.has_set_aside = False
        self._graph = graph
        self._backends = graph.backends
        self._every_case = every_case
        self._wanted = self._device(backend) if backend else None

    def steer(self, frame: Frame, expansion: Expansion, is_seeking: bool) -> tuple[list[Hop], list[Halt]]:
        """The hops to take and the halts to report, with one more for the special cases that are passed over."""
        hops, halts = expansion.hops, expansion.halts
        if frame.traits.purpose and hops:
            halts = [halt for halt in halts if any(map(self._is_followed, halt.devices))]
        if self._wanted:
            hops = [hop for hop in hops if self._serves(frame, hop, self._wanted)]
        aside = self._special_cases(frame, hops)
        self.has_set_aside |= bool(aside)
        hops = [hop for hop in hops if hop not in aside] if aside else hops
        for hop in hops:
            if (backends := kernel_backends(frame, hop)) is not None and (is_seeking or hop.turn != "backward"):
                self.kernels.setdefault(hop.target.symbol, set()).update(backends)
        return hops, [*halts, *_summary(aside)]

    def reverse(self, hops: Collection[Hop]) -> Iterator[tuple[Hop, bool]]:
        """Swap each operator that has a gradient for that gradient. The flag says that the hop was left as it was."""
        operators = {hop: hop.target.expand() for hop in hops if hop.target.traits.purpose}
        turned = {hop.target.symbol.name for hop, found in operators.items() if found.gradients}
        for hop in hops:
            if hop.turn:
                yield from [(hop, False)] * (hop.turn == "backward")
                continue
            if hop not in operators or hop.target.symbol.name not in turned:
                yield hop, True
                continue
            yield from ((structs.replace(hop, target=gradient), False) for gradient in operators[hop].gradients)
            if operators[hop].is_composite:
                yield structs.replace(hop, confidence="possible"), True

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

    def _devices(self, hop: Hop) -> list[Device]:
        return [device] if (device := hop.target.traits.device) else list(hop.devices)

    def _serves(self, frame: Frame, hop: Hop, wanted: Device) -> bool:
        label = hop.target.traits.compiled_for
        path = hop.target.symbol.path
        own = Device(self._backends.of_kernel(path, label)) if label else self._backends.holding(path)
        devices = self._devices(hop) or [own]
        if not frame.traits.purpose and not hop.target.traits.purpose:
            # Code that has reached a back end's folder by a registration may go on within it.
            devices.append(wanted if devices[0] == self._backends.holding(frame.symbol.path) else devices[0])
        return any(not device.is_specific or device.backend == wanted.backend for device in devices)

    def _special_cases(self, frame: Frame, hops: list[Hop]) -> dict[Hop, list[Device]]:
        """The hops that only variants take, where the same operator also has an ordinary way."""
        if self._every_case:
            return {}
        asked = self._wanted.variant if self._wanted else ""
        special, ordinary = {}, set()
        for hop in hops:
            if devices := self._devices(hop):
                registered = hop.target if hop.target.traits.purpose else frame
                if all(device.variant not in ("", asked) for device in devices):
                    special[hop] = (registered.symbol.name, devices)
                elif registered.traits.purpose == "kernel":
                    ordinary.add(frame.symbol.name if frame.traits.purpose else registered.symbol.name)
        return {hop: devices for hop, (key, devices) in special.items() if key in ordinary}


def _summary(aside: dict[Hop, list[Device]]) -> Iterator[Halt]:
    if aside:
        first = next(iter(aside))
        variants = list(dict.fromkeys(device.variant for devices in aside.values() for device in devices))
        name = ", ".join(variants[:_VARIANTS_NAMED]) + ", ..." * (len(variants) > _VARIANTS_NAMED)
        listed = tuple(Step(hop.target.symbol.path, hop.target.symbol.line, hop.target.symbol.name) for hop in aside)
        yield Halt(name, "dynamic", first.path, first.line, "special cases: --backend with a name follows it", listed)
