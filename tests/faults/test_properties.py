"""Seeded checks of whole audits, and of our own parsers against the C preprocessor."""

import itertools
import random
import re
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest
from git_checkout import write
from shelf_project import TREE

import valhalla_audit
from valhalla_audit.model.condition import Configuration, conjoin, negate, normalise, satisfiable
from valhalla_audit.syntax.directives import read_directives
from valhalla_audit.syntax.expansion import MacroExpander
from valhalla_audit.syntax.lexical import blank_comments_and_literals
from valhalla_audit.syntax.snippet import Literals

DEMO = Path(__file__).parents[2] / "fixtures/demo"
REMARKS = {
    ".py": [[], [""], ["# def forward(self): it's ("], ["# import os; _core.run()"]],
    ".cc": [[], [""], ["// class X { it's malloc(1);"], ['/* "void f() {', "#if 0", 'm.def("x", &F); */']],
}


def remarked(path, text, chance):
    """The text with comments and blank lines put in, and each line's old number, or that of the line above it."""
    lines, numbers, in_string = [], [0], False
    for number, line in enumerate(text.split("\n"), 1):
        if not in_string and not (lines and lines[-1].endswith("\\")):
            lines += chance.choice(REMARKS[".py" if path.endswith(".py") else ".cc"])
        in_string = in_string ^ (line.count('"""') + line.count("/*") + line.count("*/")) % 2
        lines.append(line)
        numbers += [*[number - 1] * (len(lines) - len(numbers)), number]
    return "\n".join(lines), numbers


def renumbered(value, numbers, path=""):
    """A result with its lines as they were numbered before. Those that prose gives are left out."""
    if isinstance(value, str):
        return re.sub(r"(:|\blines? )\d+", r"\1", value)
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
        path = fields.get("path", path)
        for name, line in fields.items():
            if re.fullmatch(r"(\w+_)?line", name) and line:
                fields[name] = numbers[fields.get(name.removesuffix("line") + "path") or path][line]
        return {name: renumbered(each, numbers, path) for name, each in fields.items()}
    return [renumbered(each, numbers, path) for each in value] if isinstance(value, list | tuple) else value


def audited(folder, files, numbers):
    result = valhalla_audit.audit(write(folder / "source", files), folder / "pack")
    assert result.bindings and result.chains and result.lifecycle.allocations
    return renumbered(msgspec.structs.replace(result, census=None), numbers)


@pytest.mark.parametrize("tree", ["demo", "shelf"])
def test_comments_and_blank_lines_change_only_the_line_numbers_of_an_audit(tmp_path, tree):
    demo = (file for file in DEMO.rglob("*") if file.suffix in (".py", ".cc", ".cpp", ".h", ".toml"))
    files = TREE if tree == "shelf" else {file.relative_to(DEMO).as_posix(): file.read_text() for file in sorted(demo)}
    unmoved = {path: range(text.count("\n") + 2) for path, text in files.items()}
    expected = audited(tmp_path, files, unmoved)
    for seed in range(2):
        chance = random.Random(seed)
        changed = {path: remarked(path, text, chance) for path, text in files.items() if not path.endswith(".toml")}
        texts, numbers = ({path: each[part] for path, each in changed.items()} for part in (0, 1))
        assert audited(tmp_path, files | texts, unmoved | numbers) == expected


needs_cpp = pytest.mark.skipif(not shutil.which("cpp"), reason="needs the C preprocessor")


def preprocessed(text, *options):
    command = ["cpp", "-P", "-w", "-x", "c++", "-std=gnu++2a", *options]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def condition(chance, depth):
    if not depth or chance.random() < 0.2:
        return chance.choice(["A", "A", "B", "defined(A)", "defined B", "0", "1", "2", "010", "0x10", "1u", "'a'"])
    a, b, c = (condition(chance, depth - 1) for _ in range(3))
    unary, binary = chance.choice("!!-~+"), chance.choice(["&&", "&&", "||", "==", "!=", "<=", *"<>+-*&|^"])
    return chance.choice([f"{unary} {a}", f"({a})", f"({a}) ? {b} : ({c})", *[f"{a} {binary} {b}"] * 4])


@needs_cpp
def test_a_condition_keeps_its_meaning_and_nothing_that_a_build_compiles_is_dropped():
    chance, pairs = random.Random(0), [("defined(A) && A < 0",) * 2]
    for _ in range(300):
        a, b = condition(chance, 3), condition(chance, 2)
        pairs += [(f"!({a})", negate(normalise(a))), (f"({a}) && ({b})", conjoin(normalise(a), normalise(b)))]
    text = "".join(f"#if {each}\n1\n#else\n0\n#endif\n" for pair in pairs for each in pair)
    for values in itertools.product([None, -1, 2], [None, 1]):
        defines = [f"{name}={value}" for name, value in zip("AB", values, strict=True) if value is not None]
        build = Configuration(defines, [name for name, value in zip("AB", values, strict=True) if value is None])
        truths = preprocessed(text, *(f"-D{each}" for each in defines)).split()
        for (written, ours), expected, found in zip(pairs, truths[::2], truths[1::2], strict=True):
            assert found == expected, (written, ours, defines)
            assert expected == "0" or (build.allows(ours) and satisfiable(ours)), (ours, defines)


def tokens(chance, macros, parameters, depth=2):
    """Some text that uses these parameters, and these macros with the right number of arguments."""
    choices = ["a", "+", "1", '"s,)"', "f()", *parameters, *(f"{op}{x}" for x in parameters[:1] for op in ("#", "p##"))]
    choices += ["__VA_OPT__(g(1, 2))"] * ("__VA_ARGS__" in parameters)
    for name, count in macros.items() if depth else ():
        given = (f"b {tokens(chance, macros, parameters, depth - 1)}" for _ in range(count))
        choices.append(f"{name}({','.join(given)})" if count else name)
    return " ".join(chance.choices(choices, k=chance.randrange(4)))


@needs_cpp
def test_macros_expand_as_the_preprocessor_expands_them():
    chance, defines, uses = random.Random(0), "", []
    for case in range(150):
        macros = {}
        for name in (f"M{case}_{n}" for n in range(3)):
            listed = chance.choice([[], ["x"], ["x", "y"], ["x", "__VA_ARGS__"]])
            head = f"({','.join(listed)})".replace("__VA_ARGS__", "...") if listed else ""
            defines += f"#define {name}{head} c {tokens(chance, macros, listed, 1)}\n"
            macros[name] = len(listed)
        uses.append(tokens(chance, macros, []))
    text, literals = defines.encode(), Literals()
    known = {each.name: each for each in read_directives(text, blank_comments_and_literals(text)).defines}
    for use, expected in zip(uses, preprocessed(defines + "\n@\n".join(uses)).split("@"), strict=True):
        expander = MacroExpander(literals, lambda name, _: known[name], known.__contains__)
        found = literals.restore(expander.expand(literals.snippet(use, 1), 1))
        assert re.sub(r"[\s\\]", "", found) == re.sub(r"[\s\\]", "", expected), use
