"""A line for each API's documentation, which links to the source that implements it."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from valhalla_audit.chains.fold import Story
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.chain import Node
from valhalla_audit.model.operators import Registration
from valhalla_audit.model.text import counted
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.foldings import foldings_of
from valhalla_audit.pack.links import links_of
from valhalla_audit.pack.markdown import code

_NAMED_TARGETS = 4
_SHORT_COMMIT = 12


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    yield "evidence/provenance.md", "".join(f"{line}\n" for line in _Page(context).lines()).encode()


class _Page:
    def __init__(self, context: ViewContext) -> None:
        self.context = context
        self.revision = context.result.revision
        self.differing = frozenset(self.revision.differing)
        self.links = links_of(context)

    def lines(self) -> Iterator[str]:
        result = self.context.result
        yield from ("# Provenance", "", f"Copy an API's line into its documentation. {self._about_links()}")
        stories = [folding.to() for folding in foldings_of(self.context) if folding.chain.direction == "forward"]
        if stories:
            yield from ("", "## Traced entries", "", *map(self._entry, stories))
        for owner, bindings in groupby(sorted(result.bindings, key=_owner), _owner):
            yield from ("", f"## {code(owner) if owner else 'Exported by name'}", "")
            yield from dict.fromkeys(map(self._binding, bindings))
        implemented = [each for each in result.operators if each.purpose == "kernel" and each.kernel_path]
        if implemented:
            yield from ("", "## Operators", "")
            yield from (self._operator(name, list(rows)) for name, rows in groupby(implemented, attrgetter("operator")))
        if not stories and not result.bindings and not implemented:
            yield from ("", "The audit traced no entry and found no binding.")

    def _about_links(self) -> str:
        if not self.revision.commit:
            return "There are no links, because the source stands on no commit."
        if not self.links.root:
            return "There are no links: set `link_base` in `valhalla.toml` to the repository's web address."
        return f"Links lead to commit {code(self.revision.commit)}, and work once it has been pushed."

    def _entry(self, story: Story) -> str:
        entry = story.nodes[0]
        targets = self._targets(story)
        named = targets[:_NAMED_TARGETS]
        sentence = f"{code(story.chain.entry)} is defined at {self._place(entry.path, entry.line)}"
        if named:
            sentence += f" and can reach {', '.join(map(self._target, named))}"
        if len(targets) > len(named):
            sentence += f" and {counted(len(targets) - len(named), 'other')}"
        return self._line(sentence, [node.path for node in (entry, *named)])

    def _targets(self, story: Story) -> list[Node]:
        """The kernels of a chain's story, or else the native functions behind its glue."""
        glue = {node.id for node in story.nodes if node.role == "glue"}
        kernels = [node for node in story.nodes[1:] if node.role == "kernel"]
        return kernels or [node for node in story.nodes if node.role == "cpp" and story.parents[node.id] in glue]

    def _target(self, node: Node) -> str:
        backend = f" on {code(node.backend)}" if node.backend else ""
        return f"{code(node.name)}{backend} ({self._place(node.path, node.line)})"

    def _operator(self, name: str, rows: list[Registration]) -> str:
        """The first kernel of each back end, and one for a special case only where there is no other."""
        first = {each.backend: each for each in sorted(rows, key=lambda each: (bool(each.variant), each), reverse=True)}
        named = [first[backend] for backend in sorted(first)]
        sentence = f"{code(name)} is computed by {', '.join(map(self._kernel, named))}"
        if (others := len({(each.kernel_path, each.kernel_line) for each in rows}) - len(named)) > 0:
            sentence += f" and {counted(others, 'other')}"
        return self._line(sentence, [path for each in named for path in (each.path, each.kernel_path)])

    def _kernel(self, row: Registration) -> str:
        backend = f" on {code(row.backend)}" if row.backend else ""
        return f"{code(row.kernel)}{backend} ({self._place(row.kernel_path, row.kernel_line)})"

    def _binding(self, binding: Binding) -> str:
        sentence = f"{code(binding.python_name)} is bound at {self._place(binding.binding_path, binding.binding_line)}"
        if binding.native_symbol:
            sentence += f" to {code(binding.native_symbol)}"
        if binding.native_path:
            sentence += f" ({self._place(binding.native_path, binding.native_line)})"
        if binding.condition:
            sentence += f" when {code(binding.condition)}"
        return self._line(sentence, [binding.binding_path, binding.native_path])

    def _line(self, sentence: str, paths: list[str]) -> str:
        if not self.revision.commit:
            return f"- {sentence}."
        state = "at" if self.differing.isdisjoint(paths) else "with uncommitted changes to"
        return f"- {sentence}, {state} commit {code(self.revision.commit[:_SHORT_COMMIT])}."

    def _place(self, path: str, line: int) -> str:
        text = code(f"{path}:{line}")
        link = self.links.to_line(path, line)
        return f"[{text}]({link})" if link else text


def _owner(binding: Binding) -> str:
    return binding.python_name.rpartition(".")[0]
