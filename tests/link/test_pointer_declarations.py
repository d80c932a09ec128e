"""Pointers to functions that the grammar would read as calls."""

import pytest
from support import trace
from witnessing import check_witnessed


@pytest.mark.parametrize(
    "code",
    [
        "extern void (*hook)();\nvoid (*hook)() = danger;\nvoid Main() { hook(); }",
        "Status (*hook)(Mode) = danger;\nvoid Main() { hook(1); }",
        "std::vector<int> (*hook)() = &danger;\nvoid Main() { hook(); }",
        "void (&hook)() = danger;\nvoid Main() { hook(); }",
        "void (*hook)(){danger};\nvoid Main() { hook(); }",
        "void (*hooks[])() = {danger};\nvoid Main() { hooks[0](); }",
        "struct S { static void (*hook)(); };\nvoid (*S::hook)() = danger;\nvoid Main() { S::hook(); }",
        "struct S { void (*hook)(){danger}; void Main() { hook(); } };",
        "void Main() { void (*hook)() = danger; hook(); }",
    ],
)
def test_an_initialiser_is_a_target(tmp_path, code):
    chain = check_witnessed(tmp_path, f"--- a.cc\nvoid danger(...) {{}}  // reaches\n{code}\n", "Main")
    assert [edge.kind for edge in chain.edges] == ["indirect"]


def test_a_pointer_to_a_member(tmp_path):
    sketch = """
        --- a.cc
        struct S { void Safe() {}
          void Danger() {} };  // reaches
        void (S::*hook)() = &S::Danger;
        void Main(S &s) { (s.*hook)(); }
    """
    check_witnessed(tmp_path, sketch, "Main")


@pytest.mark.parametrize(("code", "stops"), [("", []), ("void Load() { lookup(&hook); }", [("hook", [4])])])
def test_a_pointer_that_may_hold_more_than_was_found_is_also_a_stop(tmp_path, code, stops):
    sketch = f"--- a.cc\nvoid known() {{}}\nvoid (*hook)() = known;\nvoid Main() {{ hook(); }}\n{code}\n"
    chain = trace(tmp_path, sketch, "Main")
    assert [node.name for node in chain.nodes] == ["Main", "known"]
    assert [(stop.name, [step.line for step in stop.candidates]) for stop in chain.stops] == stops


BUFFER = """--- a.cc
void danger() {}
struct Slot { void *addr; long number; };
void Fill(Slot *slot) { slot->addr = (void *)danger; slot->number = (long)danger; }
typedef void (*Fn)();
template <class T> void Main(Slot *slot) { %s }
"""


@pytest.mark.parametrize(
    ("code", "is_reached"),
    [
        ("Fn f = reinterpret_cast<Fn>(slot->addr); f();", True),
        ("((Fn)slot->number)();", True),
        ("void *p = slot->addr; auto f = (void (*)())p; f();", True),
        ("Eigen::Map view(static_cast<float *>(slot->addr), slot->number); view(0);", False),
        ("Eigen::Map view(reinterpret_cast<T *>(slot->addr)); view(0);", False),
    ],
)
def test_data_holds_a_function_only_through_a_cast(tmp_path, code, is_reached):
    chain = trace(tmp_path, BUFFER % code, "Main")
    assert ("danger" in [node.name for node in chain.nodes]) is is_reached
    assert is_reached or chain.stops
