"""Work is counted in questions, so that no test depends on the clock."""

import pytest
from support import check_trace, trace

from valhalla_audit.index.memo import Memo


def overloads(count):
    declared = "".join(f"struct T{n} {{}}; void h(T{n} a) {{}}\n" for n in range(count))
    return f"--- a.cc\n{declared}void main() {{\n" + "".join(f"h(T{n}());\n" for n in range(count)) + "}\n"


def reassignments(count):
    return "--- a.py\ndef h(x): return x\ndef main(x):\n" + "    x = h(x)\n" * 10 * count


def star_ring(count):
    stars = [f"from m{(n + 1) % count} import *\nfrom m{(n + 2) % count} import *\n" for n in range(count)]
    modules = "".join(f"--- m{n}.py\n{stars[n]}def h{n}(): pass\n" for n in range(count))
    return f"{modules}--- a.py\nfrom m0 import *\ndef main():\n" + "".join(f"    h{n}()\n" for n in range(count))


@pytest.mark.parametrize("shape", [overloads, reassignments, star_ring])
def test_twice_the_input_takes_about_twice_the_work(tmp_path, monkeypatch, shape):
    counts, computed = [], Memo._computed

    def counted(*arguments):
        counts[-1] += 1
        return computed(*arguments)

    monkeypatch.setattr(Memo, "_computed", counted)
    for size in (40, 80):
        counts.append(0)
        trace(tmp_path / str(size), shape(size), "main")
    assert counts[1] < 2.4 * counts[0]


def test_in_a_ring_of_star_imports_the_later_import_wins(tmp_path):
    check_trace(
        tmp_path,
        """
        --- a.py
        from b import *
        def main():
            f(); g(); h()
        --- b.py
        from c import *
        from d import *
        --- c.py
        from b import *
        def f(): pass
        def g(): pass  # reaches
        def h(): pass  # reaches
        --- d.py
        from e import *
        --- e.py
        __all__ = ["f"]
        def f(): pass  # reaches
        def h(): pass
        """,
        "a.main",
    )


def test_among_many_overloads_a_conversion_is_still_found(tmp_path):
    others = "".join(f"struct T{n} {{}}; void h(T{n} a, int b) {{}}\n" for n in range(12))
    check_trace(
        tmp_path,
        f"""--- a.cc
{others}struct Base {{}};
struct Derived : Base {{}};
void h(Base &a, int b) {{}}  // reaches
void h(Derived &a, T0 b) {{}}
void h(double a, int b) {{}}  // reaches
void main(Derived &d, float x) {{ h(d, 1); h(x, 1); }}
""",
        "main",
    )
