"""Follow loss scaling and overflow detection from their Python entries down to the kernels."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct, structs

from valhalla_audit.chains.search import trace
from valhalla_audit.graph.graph import Graph
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge, Identity, Traits
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Chain, Edge, Node, Symbol
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.model.stability import OverflowTrail, TrailStep
from valhalla_audit.templates.numerics import OverflowStage

MAX_NODES = 90


class _Narrowed(Struct, frozen=True):
    """A Python frame that leads only to its stage's own file, and to what the stage goes through."""

    frame: Frame
    home: str
    through: Patterns

    @property
    def symbol(self) -> Symbol:
        return self.frame.symbol

    @property
    def traits(self) -> Traits:
        return self.frame.traits

    def identity(self) -> Identity:
        return self.frame.identity()

    def expand(self) -> Expansion:
        edges = filter(self._is_followed, self.frame.expand().edges)
        return Expansion([structs.replace(edge, target=self._inner(edge.target)) for edge in edges])

    def _is_followed(self, edge: FrameEdge) -> bool:
        target = edge.target.symbol
        is_its_operator = target.role == "registry" and self.through.matches(self.symbol.name)
        return is_its_operator or target.path == self.home or self.through.matches(target.name)

    def _inner(self, frame: Frame) -> Frame:
        return structs.replace(self, frame=frame) if frame.symbol.role == "python" else frame


def overflow_trails(linker: Linker) -> list[OverflowTrail]:
    return [_trail(linker, stage) for stage in linker.plan.settings.numerics.overflow]


def _trail(linker: Linker, stage: OverflowStage) -> OverflowTrail:
    frames = linker.frames(stage.entry)
    if len(frames) != 1:
        return OverflowTrail(stage.text, stage.entry, gap=f"{len(frames) or 'no'} definitions have this name")
    through = Patterns(stage.through)
    chain = trace(Graph(linker), stage.entry, _Narrowed(frames[0], frames[0].symbol.path, through), MAX_NODES)
    steps = list(_Tree(chain, through).steps(chain.nodes[0], None, 0))
    missed = [text for text in stage.through if not any(Patterns([text]).matches(step.name) for step in steps)]
    return OverflowTrail(stage.text, stage.entry, steps, f"no path was found to {', '.join(missed)}" * bool(missed))


class _Tree:
    """A chain as a tree, by the first edge to each node, less the branches that end in nothing of interest."""

    def __init__(self, chain: Chain, through: Patterns) -> None:
        self._through = through
        self._under: dict[str, list[tuple[Node, Edge]]] = defaultdict(list)
        nodes = {node.id: node for node in chain.nodes}
        leaving = defaultdict(list)
        for edge in chain.edges:
            leaving[edge.source].append(edge)
        found = [chain.nodes[0].id]
        for source in found:
            for edge in leaving[source]:
                if edge.target not in found:
                    found.append(edge.target)
                    self._under[source].append((nodes[edge.target], edge))

    def steps(self, node: Node, edge: Edge | None, depth: int, is_native: bool = False) -> Iterator[TrailStep]:
        is_named = self._through.matches(node.name)
        if is_native and node.role == "registry" and not is_named:
            return  # another operator, which a kernel uses on its way
        is_native = is_native or node.role in ("cpp", "kernel")
        below = [step for each, by in self._under[node.id] for step in self.steps(each, by, depth + 1, is_native)]
        if below or is_named or edge is None or node.role in ("registry", "kernel"):
            is_possible = edge is not None and edge.confidence == "possible"
            note = ", ".join(filter(None, (node.backend, "possible" * is_possible, node.condition)))
            source = (edge.path, edge.line) if edge else ("", 0)
            yield TrailStep(depth, node.role, node.name, node.path, node.line, *source, note)
            yield from below
