import pytest

from valhalla_audit.pack.page.excerpts import excerpts, fitted_excerpts


def statement(path, text):
    """The lines of the statement whose line has `HERE`."""
    lines = text.split("\n")
    cited = next(number for number, line in enumerate(lines, 1) if "HERE" in line)
    first, last = excerpts(path, text.encode(), [cited]).spans.get(cited, (cited, cited))
    return "\n".join(lines[first - 1 : last])


@pytest.mark.parametrize(
    ("path", "before", "whole", "after"),
    [
        ("a.cu", "}\n", "template <class T,\n  int N>\n__global__ void\nHERE(T *a,  // (in\n  int n) {", "\n  f();\n}"),
        ("a.cc", "// note\n", "void HERE(char c = ')',\n  int n);", "\nint g();"),
        ("a.cc", "{\n", 'm.def("HERE", [](int a,\n  int b) {', "\n  return a;\n});"),
        ("a.cc", 'py::class_<A>(m, "A")\n', '  .def("HERE", &A::f)', '\n  .def("g", &A::g);'),
        ("a.cc", "", "static int\nHERE(void)", "\n{\n}"),
        ("a.py", "x = 1\n", "def HERE(\n    a,  # (\n" + "    b,\n" * 90 + "    c={\n    },\n):", "\n    pass"),
        ("a.cc", ";\n", "HERE(never closed", "\nx\n" * 200),
        ("a.yaml", "a: 1\n", "HERE: (", "\nb: )"),
    ],
    ids=range(8),
)
def test_a_signature_is_shown_whole(path, before, whole, after):
    assert statement(path, before + whole + after) == whole


def test_near_places_share_their_lines_and_no_line_is_made_up():
    text = "".join(f"line {number};\n" for number in range(1, 21)).encode()
    runs = excerpts("a.cc", text, [20, 1, 5, 21]).runs
    assert [(first, run.split("\n")[-1]) for first, run in runs] == [(1, "line 7;"), (18, "line 20;")]


@pytest.mark.parametrize(("budget", "context", "shown"), [(99, 2, 6), (15, 1, 4), (1, 0, 2)])
def test_context_gives_way_to_the_budget_but_a_signature_does_not(budget, context, shown):
    given, found = fitted_excerpts({"a.cc": [3]}, lambda _: b"a;\nb;\nf(x,\ny);\nc;\nd;\ne;\n", budget)
    ((_, text),) = found["a.cc"].runs
    assert (given, len(text.split("\n"))) == (context, shown)


def test_a_very_long_line_is_marked_as_cut():
    assert excerpts("a.cc", b"x" * 9000, [1]).runs == [(1, "x" * 399 + "…")]
