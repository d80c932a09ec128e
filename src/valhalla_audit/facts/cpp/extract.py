"""The facts and gaps of one C, C++ or CUDA file."""

import re
from collections.abc import Iterator

from valhalla_audit.facts.cpp.declarations import Declarations
from valhalla_audit.facts.cpp.pasted_names import PastedNames
from valhalla_audit.facts.cpp.schema import Class, CppFacts, Fact, Function, MacroUse, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.model.coverage import Gap
from valhalla_audit.syntax.directives import read_directives
from valhalla_audit.syntax.lexical import Lines, blank, blank_comments_and_literals
from valhalla_audit.syntax.masking import mask_words
from valhalla_audit.syntax.old_style import with_prototypes
from valhalla_audit.syntax.outline import Outline
from valhalla_audit.syntax.parsing import errors, parse_cpp
from valhalla_audit.syntax.rewriting import rewrite
from valhalla_audit.syntax.shapes import is_sound
from valhalla_audit.syntax.snippet import Literals, render

MAX_VARIANTS = 12
# Index keys, or their prefixes.
USING_DIRECTIVES = "using:"
KERNEL = "kernel:"  # alone, and before the name of each kernel
GIVEN = "given:"  # before a name that is an argument of a macro's use
PASTING = "pasting:"  # the file uses a macro of its own that may put the name of a function together
OPENS = "opens:"  # before the name of a namespace that a macro opens

_OPENED = re.compile(r"\bnamespace\s+([\w:]+)\s*\{")

_NUMBERS_ONLY = re.compile(rb"[\s\d{},.+\-xXa-fA-FuUlL\"]*")


def extract(text: bytes, masked: tuple[str, ...] = (), is_c: bool = False) -> tuple[CppFacts, list[Gap]]:
    """A file's facts and gaps. `text` is UTF-8 with LF line ends, and `masked` names further macros to blank."""
    directives = read_directives(text, blank_comments_and_literals(text), is_c)
    facts = CppFacts(directives.layout, directives.includes, directives.defines)
    gaps = set(directives.gaps)
    checked: set[bytes] = set()
    pasted = PastedNames(facts.defines)
    for number, (_, hidden) in enumerate(directives.layout.variants(0, len(text))):
        if number == MAX_VARIANTS:
            line = Lines(text).at(max(directives.layout.splits, key=len)[number].start)
            gaps.add(Gap(line, line, f"more than {MAX_VARIANTS} #if branches split one construct"))
            break
        code = pasted.joined(blank(directives.code, hidden))
        code = with_prototypes(code) if is_c else code
        variant = CppFacts(facts.layout, [], []) if number else facts
        gaps.update(_read(variant, text, code, mask_words(code, masked), checked))
        if number:
            _merge(facts, variant, len(text))
    pasted.restore(facts)
    return facts, sorted(gaps)


def _read(facts: CppFacts, text: bytes, code: bytes, masked: bytes, checked: set[bytes]) -> Iterator[Gap]:
    outline = Outline(masked)
    root = parse_cpp(outline.text)
    Declarations(facts, outline, text, code).read(root)
    for node in errors(root):
        yield Gap(node.start_point[0] + 1, node.end_point[0] + 1, "declaration not understood")
    lines = Lines(text)
    for offset in outline.unbalanced:
        yield Gap(lines.at(offset), lines.at(offset), "unbalanced brace")
    for start, end in outline.blocks:
        block = masked[start:end]
        if block not in checked and not _NUMBERS_ONLY.fullmatch(block):
            checked.add(block)
            yield from _block_gaps(block, lines.at(start))


def _block_gaps(block: bytes, line: int) -> Iterator[Gap]:
    """Parse a body or an initialiser. Bodies are lowered only on demand, but what cannot be is known from here."""
    contexts = [b"void f()%s", b"T x=%s;"]
    if b";" not in block:
        contexts.reverse()
    if is_sound(block) if b";" in block else not parse_cpp(contexts[0] % b" ".join(block.split())).has_error:
        return
    rewritten, rows = render(rewrite(Literals().snippet(block.decode(), line)))
    root = parse_cpp(contexts[0] % rewritten)
    if root.has_error and parse_cpp(contexts[1] % rewritten).has_error:
        for node in errors(root):
            first, last = sorted((rows[node.start_point[0]], rows[node.end_point[0]]))
            yield Gap(first, last, "statement not understood")


def _merge(facts: CppFacts, variant: CppFacts, size: int) -> None:
    """Add what a further `#if` variant declares. `size` is that of the file."""
    macro_bodies = {use: variant.functions[use.function] for use in variant.uses if use.function is not None}
    for field in ("functions", "classes", "variables", "aliases", "enums", "directives", "uses"):
        known: list[Fact] = getattr(facts, field)
        seen = {(fact.name, fact.scope[:1], fact.line) for fact in known}  # each branch may open its own namespace
        # Where one branch leaves a brace open, its function seems to run on over all the later ones.
        ends = {(f.name, f.line): f for f in variant.functions if f.body} if field == "functions" else {}
        for fact in facts.functions if ends else ():
            if fact.body and (other := ends.get((fact.name, fact.line))) and other.body and fact.body.end == size:
                fact.body, fact.end_line = other.body, other.end_line
        known += [fact for fact in getattr(variant, field) if (fact.name, fact.scope[:1], fact.line) not in seen]
    for use, function in macro_bodies.items():
        use.function = facts.functions.index(function) if function in facts.functions else None


def key_of(fact: Fact) -> str:
    """The index key of a declaration: `Class::name` for members and qualified definitions, else its name."""
    if isinstance(fact, Function | Variable) and fact.qualifier:
        return f"{fact.qualifier[-1]}::{fact.name}"
    if fact.has(Trait.MEMBER) and not isinstance(fact, Class):
        return f"{fact.scope[-1]}::{fact.name}"
    return fact.name


def given_keys(use: MacroUse) -> list[str]:
    return [
        GIVEN + each for each in use.arguments if each.isascii() and each.isidentifier() and not use.has(Trait.MEMBER)
    ]


def keys(facts: CppFacts) -> set[str]:
    """The keys under which the index lists a file. Members written in their class are found through the class."""
    found = {key_of(fact) for fact in facts.declared() if isinstance(fact, Class) or not fact.has(Trait.MEMBER)}
    found.update(f"base:{type_name(base).last.name}" for each in facts.classes for base in each.bases)
    found.update(member.name for enum in facts.enums if not enum.scoped for member in enum.members)
    found.update(f"#{define.name}" for define in facts.defines)
    found.update(f"use:{use.name}" for use in facts.uses)
    found.update(key for each in facts.functions if each.traits & Trait.KERNEL for key in (KERNEL, KERNEL + each.name))
    found.update(key for use in facts.uses for key in given_keys(use))
    for body in (each.body for each in facts.defines if "{" in each.body):
        if "##" in body and facts.uses:
            found.add(PASTING)
        if body.count("{") > body.count("}"):
            found.update(OPENS + name for opened in _OPENED.findall(body) for name in opened.split("::"))
    if facts.directives:
        found.add(USING_DIRECTIVES)
    return found
