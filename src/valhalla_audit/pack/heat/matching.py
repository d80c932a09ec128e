"""Finds the places in the source that a timing measures. Names must be equal: a near name proves nothing."""

import re
from collections import Counter, defaultdict

from msgspec import Struct

from valhalla_audit.model.chain import Node
from valhalla_audit.model.operators import Registration
from valhalla_audit.model.result import Result
from valhalla_audit.pack.heat.timings import Profile, Timing

_PYTHON_FRAME = re.compile(r"(.+)\((\d+)\): (\S+)")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_DEEPEST_TEMPLATE = 32
_DECORATOR_LINES = 10


class Match(Struct, frozen=True):
    """`nodes` pairs a chain's position with a node of it. `registrations` also has those that no chain reaches."""

    timing: Timing
    nodes: list[tuple[int, Node]]
    registrations: list[Registration]


def match(profile: Profile, result: Result) -> list[Match]:
    matcher = _Matcher(profile, result)
    return [matcher.match(timing) for timing in profile.timings]


class _Matcher:
    def __init__(self, profile: Profile, result: Result) -> None:
        self.registrations: dict[str, list[Registration]] = defaultdict(list)
        for row in result.operators:
            if row.purpose in ("kernel", "definition"):
                # Profilers do not tell an operator's overloads, `add.Tensor` and `add.out`, apart.
                self.registrations[row.operator.partition(".")[0]].append(row)
        self.registered: dict[tuple[str, int], list[tuple[int, Node]]] = defaultdict(list)
        self.functions: dict[str, list[tuple[int, Node]]] = defaultdict(list)
        for position, chain in enumerate(result.chains):
            for node in chain.nodes:
                if node.role == "registry":
                    self.registered[node.path, node.line].append((position, node))
                else:
                    key = node.name.rpartition(".")[2] if node.role == "python" else node.name
                    self.functions[key].append((position, node))
        # A schema leaves out the namespace that most operators are in, and a profiler writes it.
        operators = (timing.name for timing in profile.timings if timing.kind == "operator")
        namespaces = Counter(name.rpartition("::")[0] for name in operators if self._bare(name) in self.registrations)
        self.namespace = namespaces.most_common(1)[0][0] if namespaces else ""
        backends = {row.backend for row in result.operators}
        self.named_backends = backends.intersection(re.split(r"[\W_]+", profile.file_name.lower())) - {"", "cpu"}

    def match(self, timing: Timing) -> Match:
        if timing.kind == "python":
            return Match(timing, self._python(timing.name), [])
        if timing.kind == "kernel":
            return Match(timing, self._kernel(timing.name), [])
        name = timing.name
        if name not in self.registrations and name.rpartition("::")[0] == self.namespace:
            name = self._bare(name)
        rows = [row for row in self.registrations.get(name, ()) if self._could_run(timing, row.backend)]
        named = re.compile(rf"(?<!\w){re.escape(self._bare(name))}(?!\w)")
        places = dict.fromkeys((row.path, row.line) for row in rows)
        nodes = [
            (position, node)
            for place in places
            for position, node in self.registered.get(place, ())
            if named.search(node.name) and self._could_run(timing, node.backend)
        ]
        return Match(timing, nodes, sorted(rows, key=lambda row: bool(row.variant)))

    @staticmethod
    def _bare(name: str) -> str:
        return name.rpartition("::")[2]

    def _could_run(self, timing: Timing, backend: str) -> bool:
        if not backend or not timing.side:
            return True
        if timing.side == "host":
            return backend == "cpu"
        return backend in self.named_backends if self.named_backends else backend != "cpu"

    def _python(self, name: str) -> list[tuple[int, Node]]:
        """`pkg/layers.py(12): forward`. The line is that of the first decorator, where there is one."""
        frame = _PYTHON_FRAME.fullmatch(name)
        if not frame or len(frame[2]) > len(str(2**31)):
            return []
        path = "/" + frame[1].replace("\\", "/")
        return [
            (position, node)
            for position, node in self.functions.get(frame[3], ())
            if node.role == "python" and (path.endswith(f"/{node.path}") or f"/{node.path}".endswith(path))
            if 0 <= node.line - int(frame[2]) <= _DECORATOR_LINES
        ]

    def _kernel(self, signature: str) -> list[tuple[int, Node]]:
        """`void ns::scale<float>(float*, int)`. Two functions with that name leave it unknown which one ran."""
        name = signature.replace("(anonymous namespace)::", "")
        for _ in range(_DEEPEST_TEMPLATE):
            name = _TEMPLATE_ARGUMENTS.sub("", name)
        nodes = self.functions.get(name.partition("(")[0].strip().rpartition(" ")[2], [])
        native = [(position, node) for position, node in nodes if node.role != "python"]
        return native if len({(node.path, node.line) for _, node in native}) == 1 else []
