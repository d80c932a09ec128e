"""A chain as a coloured tree for the terminal."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text

from valhalla_audit.chains.fold import Link, Story, short_name
from valhalla_audit.cli.terminal import show, visible
from valhalla_audit.model.chain import NO_GRADIENT, Node, Raise, Stop
from valhalla_audit.model.text import counted, shortened

_COLOURS = {"python": "bright_blue", "glue": "green", "registry": "green", "cpp": "red", "kernel": "bright_red"}
_TAGGED_ROLES = ("glue", "registry", "kernel")
_TAGGED_EDGES = ("virtual", "indirect", "callback", "launch", "destruct", "generated")
_LISTED = 3  # names on one line of a folded tree
_CONDITION_WIDTH = 60
_NAMES_WIDTH = 100  # of the names on one line of a whole tree


def print_tree(story: Story) -> None:
    show(tree_lines(story))


def tree_lines(story: Story, with_options: bool = True) -> Iterator[Text]:
    """The tree, then what it leaves out and, `with_options`, how to see that on the command line."""
    yield from _Printer(story).lines()
    yield from _footer(story, with_options)


class _Printer:
    def __init__(self, story: Story) -> None:
        self.story = story
        self.listed = _LISTED if story.hidden else None
        self.nodes = {node.id: node for node in story.nodes}
        self.links: dict[str, list[Link]] = defaultdict(list)
        self.stops: dict[str, list[Stop]] = defaultdict(list)
        self.raises: dict[str, list[Raise]] = defaultdict(list)
        for link in story.links:
            self.links[link.near].append(link)
        for stop in story.stops:
            self.stops[stop.source].append(stop)
        for raised in story.chain.raises:
            self.raises[raised.source].append(raised)

    def lines(self) -> Iterator[Text]:
        """An only child stays in its parent's column, so that a long path does not run off the screen."""
        stack: list[tuple[Node, Link | None, str, str]] = [(self.story.nodes[0], None, "", "")]
        while stack:
            node, link, lead, indent = stack.pop()
            if link and link.skipped:
                yield _line(lead, (f"… {_through(link)}", "dim"))
                lead = f"{indent}↳ "
            yield _line(lead, *self._heading(node, link))
            onward = [each for each in self.links[node.id] if not each.again]
            for remark in self._remarks(node):
                yield _line(f"{indent}{'│' if onward else ' '}   ", *remark)
            for position, each in enumerate(reversed(onward)):
                branch, guide = ("↳ ", "") if len(onward) == 1 else ("├─ ", "│  ") if position else ("└─ ", "   ")
                stack.append((self.nodes[each.far], each, indent + branch, indent + guide))

    def _heading(self, node: Node, link: Link | None) -> Iterator[tuple[str, str]]:
        cut = max(node.name.rfind("::") + 2 if "::" in node.name else 0, node.name.rfind(".") + 1)
        yield node.name[:cut], _COLOURS[node.role]
        yield node.name[cut:], f"bold {_COLOURS[node.role]}"
        tags = [node.backend, node.role if node.role in _TAGGED_ROLES else ""]
        if link:
            kind = link.edges[-1].kind
            tags += [kind if kind in _TAGGED_EDGES else "", "possible" if link.possible else ""]
        if any(tags):
            yield f" [{', '.join(filter(None, tags))}]", "cyan"
        if node.dtypes:
            yield f" <{', '.join(node.dtypes)}>", "cyan"
        yield f"  {node.path}:{node.line}", "dim"
        if condition := (link and link.condition) or node.condition:
            yield f"  #if {shortened(condition, _CONDITION_WIDTH)}", "magenta"
        if below := self.story.below.get(node.id):
            yield f"  +{below}", "dim"
        if node.note:
            yield f"  ({node.note})", "italic"
        if self.story.hidden and (raises := self.raises[node.id]):
            yield f"  raises {self._some([each.python or each.thrown or 'an exception' for each in raises])}", "magenta"

    def _remarks(self, node: Node) -> Iterator[list[tuple[str, str]]]:
        if again := [short_name(self.nodes[link.far]) for link in self.links[node.id] if link.again]:
            verb = "also called by" if self.story.chain.direction == "callers" else "also reaches"
            for names in [again] if self.story.hidden else _in_rows(again):
                yield [(f"{verb} {self._some(names)}", "dim")]
        yield from self._stops(self.stops[node.id])
        places: dict[str, list[str]] = defaultdict(list)
        for raised in () if self.story.hidden else self.raises[node.id]:
            thrown = raised.thrown or "an exception"
            what = f"raises {raised.python} (from {thrown})" if raised.python else f"throws {thrown}"
            places[what].append(_place(raised, node))
        for what, where in places.items():
            yield from ([(what, "magenta"), (f"  {', '.join(row)}", "dim")] for row in _in_rows(where))

    def _stops(self, stops: list[Stop]) -> Iterator[list[tuple[str, str]]]:
        """Stops of one reason share a line. In a whole tree they must share their explanation too."""
        groups: dict[tuple[str, str], list[Stop]] = defaultdict(list)
        for stop in stops:
            groups[stop.reason, "" if stop.reason == "external" or self.story.hidden else stop.detail].append(stop)
        for (reason, _), group in groups.items():
            first = group[0]
            names = self._some([shortened(stop.name, _CONDITION_WIDTH) for stop in group])
            remark = [(f"stop, {reason}: {names}", "dim" if reason == "external" else "yellow")]
            if len(group) == 1:
                remark.append((f"  {_place(first, self.nodes[first.source])}", "dim"))
            if first.detail and all(stop.detail == first.detail for stop in group):
                remark.append((f"  {first.detail}", "dim"))
            yield remark
            candidates = [f"{each.path}:{each.line}" for stop in group for each in stop.candidates]
            if candidates and (not self.story.hidden or (reason == "ambiguous" and len(group) == 1)):
                yield [(f"  might be {self._some(candidates)}", "dim")]

    def _some(self, names: list[str]) -> str:
        names = list(dict.fromkeys(names))
        listed = names[: self.listed]
        return ", ".join(listed) + (f" and {len(names) - len(listed)} more" if len(names) > len(listed) else "")


def _in_rows(names: list[str]) -> list[list[str]]:
    """Each name once, in rows that fit a line."""
    rows: list[list[str]] = []
    for name in dict.fromkeys(names):
        if not rows or len(", ".join([*rows[-1], name])) > _NAMES_WIDTH:
            rows.append([])
        rows[-1].append(name)
    return rows


def _through(link: Link) -> str:
    first = link.skipped[0].name
    return f"through {first}" + (f" and {len(link.skipped) - 1} more" if len(link.skipped) > 1 else "")


def _place(cited: Stop | Raise, node: Node) -> str:
    return f"line {cited.line}" if cited.path == node.path else f"{cited.path}:{cited.line}"


def _footer(story: Story, with_options: bool) -> Iterator[Text]:
    chain = story.chain
    notes = []
    if chain.direction == "callers":
        notes.append("Each line is a caller of the one that it hangs from.")
    if any(stop.name == NO_GRADIENT for stop in chain.stops):
        notes.append("No gradient was found: these are the forward calls.")
    if any(link.possible for link in story.links):
        notes.append("possible: one of several targets, chosen at run time.")
    if raised := sorted({each.python for each in chain.raises if each.python}):
        notes.append(f"Native code under this entry can raise {', '.join(raised)}.")
    if chain.truncated:
        notes.append(f"The search stopped at its limit, after {counted(len(chain.nodes), 'node')}: there is more.")
    if story.hidden:
        notes.append(f"{len(story.nodes)} of {len(chain.nodes):,} nodes shown; +N counts those folded below a line.")
    if story.hidden and with_options:
        notes.append("Open them with --all, follow the paths to one with --to NAME, or trace any node by its name.")
    if story.below and with_options and (name := _fullest(story)):
        notes.append(f"  valhalla trace {shlex.quote(name)}{' --callers' if chain.direction == 'callers' else ''}")
    if notes:
        yield Text()
    yield from (_line("", (note, "dim")) for note in notes)


def _fullest(story: Story) -> str:
    """The function that hides the most."""
    functions = [node for node in story.nodes[1:] if node.id in story.below and node.role not in ("glue", "registry")]
    return max(functions, key=lambda node: story.below[node.id]).name if functions else ""


def _line(guide: str, *parts: tuple[str, str]) -> Text:
    return Text.assemble((guide, "dim"), *((visible(text), style) for text, style in parts))
