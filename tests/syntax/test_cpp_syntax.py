import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from valhalla_audit.facts.cpp.extract import extract
from valhalla_audit.facts.cpp.schema import Trait
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.model.condition import Configuration, conjoin, disjoin, negate, normalise, satisfiable
from valhalla_audit.syntax.directives import read_directives
from valhalla_audit.syntax.expansion import ExpansionLimitError, MacroExpander
from valhalla_audit.syntax.lexical import blank_comments_and_literals
from valhalla_audit.syntax.masking import mask_decorations, mask_words
from valhalla_audit.syntax.rewriting import rewrite
from valhalla_audit.syntax.snippet import Literals

SEEDED = settings(derandomize=True, max_examples=300, deadline=None, database=None)
PIECES = [
    *"{}()<>[];:,=*&\"'\\#\n ", "\n", "class ", "namespace ", "API ", "MY_EXPORT ", "F", "int ", "x", "//", "/*", "*/",
    'R"(', ')"', "\n#if A\n", "\n#else\n", "\n#endif\n", "\n#define M(a) a##a #a\n", "M(", "__global__ ", "template ",
    "__attribute__((", "operator", "enum ", "using ", "typedef ", "~", "::", "é", "<<<", "return ", "= {}", "...",
]  # fmt: skip
SOUP = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def declared(code):
    facts, gaps = extract(code.encode())
    assert gaps == []
    return ["::".join((*each.scope, each.name)) for each in facts.declared()]


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("class API K final : public B { API void f(); };", ["K::f", "K"]),
        ("struct ALIGNED(8) K { int x GUARDED_BY(mu); };", ["K", "K::x"]),
        ("static C10_HOST_DEVICE inline T f() NOEXCEPT { return {}; }", ["f"]),
        ("Status MY_API f(); DWORD g(FILE *f); const int NO_INLINE = 1;", ["f", "g", "NO_INLINE"]),
        ("NAMESPACE_BEGIN\nREGISTER(a, int)\nvoid f() {}\nNAMESPACE_END", ["f"]),
        ("REG_OP(A).INPUT(x, T({a, b})).END(A)\nvoid f() {}", ["f"]),
        ("__global__ __aicore__ void f(__gm__ int *x) { g<<<1, 2>>>(); }", ["f"]),
        ("void f(std::vector<int> v = {}, Mode m = Mode::kA);", ["f"]),
        (
            "struct K { K &operator=(const K &) & = delete; operator bool() const; };",
            ["K::operator=", "K::operator bool", "K"],
        ),
        ("template class K<int>;\nextern template void g<int>();\nvoid f();", ["f"]),
        ("#define A \nvoid f() {}", ["f"]),
        ("const char *s = R\"x(})x\"; char c = '{'; int n = 1'000; void f();", ["f", "s", "c", "n"]),
        ("#if 0\nit's not code {\n#else\nvoid f();\n#endif", ["f"]),
        ("#ifdef A\nvoid f(int) {\n#else\nvoid g(long) {\n#endif\n}\nvoid h();", ["f", "h", "g"]),
        ("typedef struct { int x; } P; using Q = bool (P::*)();", ["P", "P::x", "Q"]),
    ],
)
def test_declarations_survive_macros(code, names):
    assert declared(code) == names


def test_a_broken_body_costs_nothing_around_it():
    facts, gaps = extract(b"namespace n {\nvoid f() {\n  int x = (;\n}\nvoid g() {}\n}")
    assert [(each.scope, each.name) for each in facts.functions] == [(("n",), "f"), (("n",), "g")]
    assert {gap.line for gap in gaps} == {3}


@pytest.mark.parametrize("code", ["void f() {", "}", "#if A\n", "#endif\n", "int f(;\n"])
def test_what_is_broken_is_a_gap(code):
    assert extract(code.encode())[1]


def test_an_include_guard_is_no_condition():
    facts, _ = extract(b"#ifndef A_H\n#define A_H\n#ifdef X\nvoid f();\n#endif\nvoid g();\n#endif\n")
    assert [facts.layout.condition_at(each.line) for each in facts.functions] == ["defined(X)", ""]


def test_linkage():
    facts, _ = extract(b'static void a() {}\nnamespace { void b() {} }\nextern "C" { void c() {} }\nvoid d() {}')
    assert [(each.has(Trait.LOCAL), each.has(Trait.EXTERN_C)) for each in facts.functions] == [
        (True, False), (True, False), (False, True), (False, False),
    ]  # fmt: skip


def test_types_and_parameters_as_spelled():
    name = type_name("const ::std::map<int, std::pair<A, B>> *&")
    assert (name.plain, name.last.arguments, name.pointers, name.const) == (
        "std::map",
        ("int", "std::pair<A, B>"),
        1,
        True,
    )
    listed = parameters("(unsigned int, const A &a, void (*f)(int, int), int n[3], M<1, 2> m = M<1, 2>(), ...)")
    assert [each.name for each in listed] == ["", "a", "f", "n", "m", ""]


@pytest.mark.parametrize(
    ("condition", "possible"),
    [
        ("defined(A) && !defined(A)", False),
        ("V > 2 && V < 2", False),
        ("V == 1 && V == 2", False),
        ("V && !defined(V)", False),
        ("V >= 2 && V < 4", True),
        ("(A || B) && !A && !B", False),
        ("HAS(x) && !HAS(x)", False),
        ("1 - 1", False),
        ("A ? B : C", True),
    ],
)
def test_contradictions(condition, possible):
    assert satisfiable(normalise(condition)) == possible


def test_conditions_are_said_once():
    assert conjoin("defined(A)", "", "defined(A) && (B || C)") == "defined(A) && (B || C)"
    assert disjoin("defined(A)", "!defined(A)") == ""


@pytest.mark.parametrize(
    ("defines", "use", "expanded"),
    [
        ("#define S(x) #x", "S(a + 1)", '"a + 1"'),
        ("#define J(a, b) a##b\n#define xy 1", "J(x, y)", "1"),
        ("#define L(f, ...) g(f, ##__VA_ARGS__)", "L(1) L(1, 2)", "g(1) g(1,2)"),
        ("#define A A + B\n#define B A", "A", "A + A"),
        ("#define PICK(a) a\n#define F(x) x", "PICK(F)(2)", "2"),
    ],
)
def test_expansion(defines, use, expanded):
    assert expand(defines, use).replace(" ", "") == expanded.replace(" ", "")


def expand(defines, use):
    text, literals = defines.encode(), Literals()
    known = {each.name: each for each in read_directives(text, blank_comments_and_literals(text)).defines}
    expander = MacroExpander(literals, lambda name, _: known[name], known.__contains__)
    return literals.restore(expander.expand(literals.snippet(use, 1), 1))


@SEEDED
@given(SOUP)
def test_masking_never_moves_an_offset(text):
    source = text.encode()
    code = read_directives(source, blank_comments_and_literals(source)).code
    masked = mask_decorations(mask_words(code, ("MY_*",)))
    assert [len(line) for line in masked.split(b"\n")] == [len(line) for line in source.split(b"\n")]


@SEEDED
@given(SOUP, SOUP)
def test_any_text_can_be_read(text, use):
    facts, _ = extract(text.encode())
    assert all(1 <= each.line <= text.count("\n") + 1 for each in facts.declared())
    try:
        assert isinstance(rewrite(expand(text, use)), str)
    except ExpansionLimitError:
        return


@SEEDED
@given(st.lists(st.sampled_from([*"()!<>+-*/%?:01AB ", "&&", "||", "==", "<<", "defined", "0x", "99"]), max_size=14))
def test_any_condition_or_its_negation_can_hold(tokens):
    condition = normalise("".join(tokens))
    for configuration in (Configuration(), Configuration(["A=2"], ["B"])):
        assert configuration.allows(condition) or configuration.allows(negate(condition))


@pytest.mark.parametrize("seed", range(3))
def test_comments_and_blank_lines_change_only_line_numbers(seed):
    chance = random.Random(seed)
    for file in sorted((Path(__file__).parents[2] / "fixtures/demo/csrc").rglob("*.[ch]*")):
        lines, moved = [], {}
        for number, line in enumerate(file.read_bytes().split(b"\n"), 1):
            if not (lines and lines[-1].endswith(b"\\")):
                lines += chance.choice([[], [b""], [b"// class X { it's"], [b'/* "void f() {', b"*/"]])
            lines.append(line)
            moved[number] = len(lines)
        before, after = (extract(text)[0].declared() for text in (file.read_bytes(), b"\n".join(lines)))
        assert [(f.scope, f.name, moved[f.line]) for f in before] == [(f.scope, f.name, f.line) for f in after]
