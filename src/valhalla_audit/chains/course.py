"""Which of a frame's hops a trace takes: for one back end, for the backward step, and past special cases."""

from collections.abc import Collection, Iterator

from msgspec import structs

from valhalla_audit.link.frames import Expansion, Frame, Halt, Hop
from valhalla_audit.link.linker import Linker
from valhalla_audit.link.registries.backends import Device
from valhalla_audit.link.registries.entries import Handed
from valhalla_audit.link.registries.registries import Registered
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.mistakes import suggestion

_VARIANTS_NAMED = 4


class Course:
    """With `every_case`, special cases such as sparse kernels are followed like the rest."""

    def __init__(self, linker: Linker, every_case: bool) -> None:
        self.kernels: dict[Symbol, set[str]] = {}  # what registrations name as kernels, with their back ends
        self._registries = linker.registries
        self._backends = linker.registries.backends
        self._every_case = every_case
        self._wanted = self._device(linker.backend) if linker.backend else None

    def steer(self, frame: Frame, expansion: Expansion) -> tuple[list[Hop], list[Halt]]:
        """The hops to take and the halts to report, with one more for the special cases that are passed over."""
        hops, halts = expansion.hops, expansion.halts
        if isinstance(frame, Registered) and hops:
            halts = [halt for halt in halts if any(map(self._is_followed, frame.devices(halt)))]
        if self._wanted:
            hops = [hop for hop in hops if self._serves(frame, hop, self._wanted)]
        aside = self._special_cases(frame, hops)
        hops = [hop for hop in hops if hop not in aside] if aside else hops
        if isinstance(frame, Registered) and frame.purpose == "kernel":
            for hop in hops:
                backends = {device.backend for device in frame.devices(hop) if device.is_specific}
                if backends and not isinstance(hop.target, Registered):
                    self.kernels.setdefault(hop.target.symbol, set()).update(backends)
        for hop in hops:
            if isinstance(hop, Handed) and hop.to_kernel:
                self.kernels.setdefault(hop.target.symbol, set())
        return hops, [*halts, *_summary(aside)]

    def reverse(self, hops: Collection[Hop]) -> Iterator[tuple[Hop, bool]]:
        """Swap each operator that has a gradient for that gradient. The flag says that the hop was left as it was."""
        operators = {hop: hop.target for hop in hops if isinstance(hop.target, Registered)}
        gradients = {hop: self._registries.gradients(frame) for hop, frame in operators.items()}
        turned = {hop.target.symbol.name for hop, found in gradients.items() if found}
        for hop in hops:
            if hop not in operators or hop.target.symbol.name not in turned:
                yield hop, True
                continue
            yield from ((structs.replace(hop, target=gradient), False) for gradient in gradients[hop])
            if self._registries.is_composite(operators[hop]):
                yield structs.replace(hop, confidence="possible"), True

    def _device(self, name: str) -> Device:
        registries, device = self._registries, self._backends.labelled(name)
        if device.variant or device.backend not in self._backends.ids:
            known = {*self._backends.ids, *registries.labels()}
            spelled = next((label for label in sorted(known) if label.lower() == name.lower()), None)
            if spelled is None:
                hint = suggestion(name, known, "back ends") if known else "back ends come from a template's registries"
                raise InputError(f"no back end named {name!r} in this source", hint)
            device = self._backends.labelled(spelled)
        return device

    def _is_followed(self, device: Device) -> bool:
        wanted = self._wanted or Device(device.backend)
        return device.variant in ("", wanted.variant) and (not device.is_specific or device.backend == wanted.backend)

    def _devices(self, frame: Frame, hop: Hop) -> list[Device]:
        if isinstance(hop.target, Registered):
            return [hop.target.device]
        return frame.devices(hop) if isinstance(frame, Registered) else []

    def _serves(self, frame: Frame, hop: Hop, wanted: Device) -> bool:
        devices = self._devices(frame, hop) or [self._backends.holding(hop.target.symbol.path)]
        if not isinstance(frame, Registered) and not isinstance(hop.target, Registered):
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
            if devices := self._devices(frame, hop):
                registered = hop.target if isinstance(hop.target, Registered) else frame
                if all(device.variant not in ("", asked) for device in devices):
                    special[hop] = (registered.symbol.name if registered is not frame else frame.symbol.name, devices)
                elif isinstance(registered, Registered) and registered.purpose == "kernel":
                    ordinary.add(frame.symbol.name if isinstance(frame, Registered) else registered.symbol.name)
        return {hop: devices for hop, (key, devices) in special.items() if key in ordinary}


def _summary(aside: dict[Hop, list[Device]]) -> Iterator[Halt]:
    if aside:
        first = next(iter(aside))
        variants = list(dict.fromkeys(device.variant for devices in aside.values() for device in devices))
        name = ", ".join(variants[:_VARIANTS_NAMED]) + ", ..." * (len(variants) > _VARIANTS_NAMED)
        listed = tuple(Step(hop.target.symbol.path, hop.target.symbol.line, hop.target.symbol.name) for hop in aside)
        yield Halt(name, "dynamic", first.path, first.line, "special cases: --backend with a name follows it", listed)
