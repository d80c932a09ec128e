"""Turn spans of a file into lowered code, with the macros that the file can see expanded."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.extract import extract
from valhalla_audit.facts.cpp.lower_expressions import MAX_NESTING
from valhalla_audit.facts.cpp.lower_statements import Lowering
from valhalla_audit.facts.cpp.meanings import Meanings
from valhalla_audit.facts.cpp.repeats import written_out
from valhalla_audit.facts.cpp.schema import CppFacts, Fact, Function, MacroUse, Span, Trait, Variable
from valhalla_audit.index.memo import Memo, memoised
from valhalla_audit.index.reads import Input, Read
from valhalla_audit.link.cpp.catalogue import Catalogue
from valhalla_audit.link.cpp.includes import Includes
from valhalla_audit.model.condition import conjoin, integer
from valhalla_audit.source.selection import is_header
from valhalla_audit.syntax.directives import ConditionLayout, Define
from valhalla_audit.syntax.expansion import ExpansionLimitError, MacroExpander
from valhalla_audit.syntax.lexical import blank
from valhalla_audit.syntax.snippet import Literals, mark, render
from valhalla_audit.templates.macros import Macro

MAX_VARIANTS = 12

# These macros of the binding libraries start a function, whose parameter their second argument names.
_MODULE_BLOCKS = ("PYBIND11_MODULE(", "PYBIND11_EMBEDDED_MODULE(", "NB_MODULE(")
# A tree may carry their definitions.
_LIBRARY_MACROS = ("PYBIND11_", "NB_MODULE", "NB_OVERRIDE", "NB_TRAMPOLINE", "BOOST_PYTHON_MODULE")
_JUMPS = ("return", "break", "continue", "goto")  # a header may redefine one for a few lines, to forbid it


class Body(Struct, eq=False, dict=True):
    """Lowered code. `expansions` pairs each macro that went into it with the line that used it.

    `whole` is false when part of it is `ir.Unparsed`, or was left unexpanded for passing a limit.
    """

    path: str
    block: ir.Block
    parameters: tuple[ir.Declare, ...] = ()
    expansions: list[tuple[int, Define]] = []
    whole: bool = True
    excess: str = ""  # the limit that was passed

    @cached_property
    def macros(self) -> dict[int, list[Define]]:
        """The macros that each line used, each once."""
        found: dict[int, list[Define]] = {}
        for line, define in dict.fromkeys(self.expansions):
            found.setdefault(line, []).append(define)
        return found

    @property
    def value(self) -> ir.Expression | None:
        """For an initialiser: its value. `(a, b)` and `{a, b}` come as braces."""
        for node in ir.walk(self.block):
            if isinstance(node, ir.Declare):
                return node.value if node.arguments is None else ir.Braces(node.line, "", node.arguments)
        return None


class Bodies:
    """Lowers function bodies and initialisers on demand, and knows which macro definitions are in force where."""

    def __init__(self, memo: Memo, catalogue: Catalogue, includes: Includes, macros: Sequence[Macro]) -> None:
        self.memo = memo
        self.meanings = Meanings(macros)
        self.literals = Literals()
        self.made_by: dict[Fact, MacroUse] = {}  # for what `generated` gave
        self.excess: dict[MacroUse, str] = {}  # the limit for which `generated` gave nothing
        self._catalogue = catalogue
        self._index = catalogue.index
        self._includes = includes
        self._nearness = includes.nearness
        self._generated: dict[MacroUse, tuple[CppFacts, Read]] = {}  # for good, since facts compare by identity
        self._expandable: dict[str, tuple[bool, Read]] = {}
        self._generated_code: dict[Fact, tuple[str, list[tuple[int, Define]]]] = {}

    def text(self, path: str, span: Span) -> bytes:
        return self._index.snapshot.text(path)[span.start : span.end]

    def mentions(self, fact: Function | Variable, word: str) -> bool:
        """Whether the text of a body or an initialiser contains `word`, before any macro is expanded."""
        if fact in self._generated_code:
            return word in self._generated_code[fact][0]
        span = fact.body if isinstance(fact, Function) else fact.value
        return span is not None and self._index.snapshot.text(fact.path).find(word.encode(), span.start, span.end) >= 0

    def from_text(self, statements: str, path: str, line: int, parameters: str = "()") -> Body:
        """Lower statements that stand, or are taken to stand, at a line of any file."""
        return self._from_snippets(path, line, parameters, [("", "{" + self.literals.snippet(statements, line) + "}")])

    def generated(self, use: MacroUse) -> CppFacts:
        """What a macro's use declares once it is expanded. Each fact stands on the line of the use."""
        if use not in self._generated:
            facts, inputs = self._index.reads.apart(lambda: self._generate(use))
            self._generated[use] = facts, Read(tuple(inputs))
        facts, read = self._generated[use]
        self._index.reads.current.add(read)
        return facts

    @memoised("fact", [])
    def defines(self, name: str) -> list[Define]:
        """Every definition of a macro in the tree."""
        return self._catalogue.defines(name)

    def condition(self, define: Define) -> str:
        return self._catalogue.condition(define.path, define.line)

    def define(self, name: str, path: str, line: int) -> Define | None:
        """The definition in force at a line. Of several under `#if`, the one that does the most."""
        found = self.alternatives(name, path, line)
        return max(found, key=lambda each: len(each.body)) if found else None

    def alternatives(self, name: str, path: str, line: int) -> list[Define]:
        """The definitions that may be in force at a line, one for each condition."""
        seen = self._seen_from(path, name)
        found = [each for each in seen if each.path == path and each.line <= line]
        found = found or self._nearness.nearest(path, [each for each in seen if each.path != path], _path)
        if len(found) < 2:
            return found or list(filter(None, [self._built(name, path)]))
        here = self._catalogue.condition(path, line)
        latest = {self.condition(each): each for each in found}
        return [each for key, each in latest.items() if self._catalogue.configuration.allows(conjoin(here, key))]

    @memoised("fact", None)
    def _built(self, name: str, path: str) -> Define | None:
        return self._includes.builds.define(name, path)

    def expanded(self, text: str, path: str, line: int) -> str:
        """A macro's argument on one line, as the macro would get it."""
        try:
            return self.literals.restore(self.expander(path).expand(self.literals.extract(text), line))
        except ExpansionLimitError:
            return text

    @memoised("fact", [])
    def _seen_from(self, path: str, name: str) -> list[Define]:
        defines = self.defines(name)
        seen = [each for each in defines if self._includes.sees(path, each.path)]
        if seen or not is_header(path) or len({each.path for each in defines}) != 1:
            return seen
        # A header may count on the file that includes it.
        return [each for each in defines if is_header(each.path) or self._includes.sees(each.path, path)]

    def expander(self, path: str) -> MacroExpander:
        """A macro expander that uses the definitions which one file can see."""

        def lookup(name: str, line: int) -> Define | None:
            define = self.define(name, path, line)
            # A named number stays a name, so that rules and messages can speak of it.
            is_number = define and define.parameters is None and integer(define.body.strip("()-")) is not None
            # One that wraps the function of its own name in some builds, to count or to inject faults, stays a call.
            is_wrapper = define and f"{name}(" in define.body and self.condition(define)
            return None if is_number or is_wrapper else define

        return MacroExpander(self.literals, lookup, self.is_expandable)

    def is_expandable(self, name: str) -> bool:
        """Whether a word is a macro that should be expanded.

        This is asked of every word of every body, so the answers are kept outside the memo, which they would soon fill.
        """
        known = self._expandable.get(name)
        if known is None:
            is_defined = bool(self._index.defining_unnoted(f"#{name}")) and not name.startswith(_LIBRARY_MACROS)
            is_defined = is_defined and name not in _JUMPS
            is_built, inputs = self._index.reads.apart(
                lambda: name.isupper() and self._includes.builds.is_defined(name)
            )
            is_defined, read = is_defined or is_built, Read((Input.OFFERED.of(f"#{name}"), *inputs))
            known = self._expandable[name] = is_defined and not self.meanings.of(name), read
        self._index.reads.current.add(known[1])
        return known[0]

    def _snippets(self, path: str, span: Span) -> list[tuple[str, str]]:
        text = self.text(path, span)
        variants = zip(range(MAX_VARIANTS), self._index.cpp(path).layout.variants(span.start, span.end), strict=False)
        return [
            (condition, self._snippet(path, blank(text, hidden).decode(errors="replace"), span))
            for _, (condition, hidden) in variants
            if self._catalogue.configuration.allows(condition)
        ]

    def _snippet(self, path: str, text: str, span: Span) -> str:
        if path.endswith(".src"):
            return "".join(self.literals.snippet(*piece) for piece in written_out(text, span.line, dict(span.values)))
        return self.literals.snippet(text.replace("$self", "this") if "$" in text else text, span.line)  # SWIG's

    @memoised("fact", None)
    def of(self, fact: Function | Variable | MacroUse) -> Body:
        """A function's body, a variable's initialiser (see `Body.value`), or a macro's use read as statements."""
        span = fact.body if isinstance(fact, Function) else fact.value if isinstance(fact, Variable) else fact.span
        if span is None:
            return Body(fact.path, ir.Block(fact.line, [], fact.end_line))
        code, expansions = self._generated_code.get(fact, (getattr(fact, "code", ""), []))
        snippets = [("", code)] if code else self._snippets(fact.path, span)
        frame = {Function: "{}", Variable: "{{__type __value {};}}", MacroUse: "{{{};}}"}[type(fact)]
        listed = fact.parameters if isinstance(fact, Function) else "()"
        if isinstance(fact, Function) and fact.name.startswith(_MODULE_BLOCKS) and "," in fact.name:
            listed = f"(module_ &{fact.name.split(',')[1].strip(' )')})"
        framed = [(condition, frame.format(snippet)) for condition, snippet in snippets]
        body = self._from_snippets(fact.path, span.line, listed, framed)
        body.expansions += expansions
        return body

    def _from_snippets(self, path: str, line: int, parameters: str, snippets: list[tuple[str, str]]) -> Body:
        file = self._index.snapshot.files.get(path)
        layout = self._index.cpp(path).layout if file and file.language == "cpp" else ConditionLayout()
        lowering = Lowering(
            self.literals,
            self.meanings,
            layout.condition_at if len(layout.lines) > 2 or any(layout.conditions) else None,
        )
        declared = lowering.declare_parameters(parameters, line)
        expander = self.expander(path)
        blocks, excess = [], ""
        for condition, snippet in snippets:
            try:
                snippet = expander.expand(snippet, line)
            except ExpansionLimitError as error:
                lowering.whole, excess = False, str(error)
                expander.used.clear()
            blocks.append((condition, lowering.body(snippet)))
        if lowering.too_deep:
            lowering.whole, excess = False, f"code nested more than {MAX_NESTING:,} deep"
        if len(blocks) == 1:
            block = blocks[0][1]
        else:
            choices: list[ir.Statement] = [ir.Configured(line, condition, [each]) for condition, each in blocks]
            block = ir.Block(line, choices, blocks[0][1].end_line if blocks else line)
        return Body(path, block, declared, expander.used, lowering.whole, excess)

    def _generate(self, use: MacroUse) -> CppFacts:
        expander = self.expander(use.path)
        try:
            snippets = self._snippets(use.path, use.span)
            text, rows = render(expander.expand(snippets[0][1], use.line) if snippets else "")
        except ExpansionLimitError as error:
            text, rows, self.excess[use] = b"", [use.line], str(error)
        inside = self._catalogue.enclosing(use)
        before, after = (f"struct {inside.name} {{".encode(), b"};") if inside else (b"", b"")
        text = before + text + after
        facts, _ = extract(text) if expander.used else (CppFacts(ConditionLayout(), [], []), [])
        for fact in (*facts.declared(), *facts.uses):
            span = getattr(fact, "body", None) or getattr(fact, "value", None) or getattr(fact, "span", None)
            if span:
                lines = text[span.start : span.end].decode().split("\n")
                code = "".join(mark(row) + each for row, each in zip(rows[span.line - 1 :], lines, strict=False))
                self._generated_code[fact] = code, expander.used
                self.made_by[fact] = use
            if isinstance(fact, MacroUse):
                fact.arguments = tuple(self.literals.restore(argument) for argument in fact.arguments)
            fact.path, fact.scope = use.path, use.scope + fact.scope[bool(inside) :]
            fact.traits |= use.traits & (Trait.EXTERN_C | Trait.LOCAL)
            fact.line, fact.end_line = (
                min(rows[min(n, len(rows)) - 1], use.end_line) for n in (fact.line, fact.end_line)
            )
            fact.end_line = max(fact.end_line, use.end_line if span else fact.line)
        return facts


def _path(define: Define) -> str:
    return define.path
