import random
import re

import pytest

from valhalla_audit.syntax.parsing import parse_cpp
from valhalla_audit.syntax.shapes import is_sound

BODY = """{
  std::vector<size_t> sizes{1, 2}; auto *p = new Box(1.f, 0x1F);
  for (int i = 0; i < n; ++i) { if (p->full(i)) continue; else if (done) { break; } else total += sizes[i]; }
  do { step(a, b, c, d); } while (x.y.z.more());
  switch (kind) { case A::B::C: return; default: log << x << y << z << ""; }
  try { run([&](int k) { return k + 1; }); } catch (const Error &e) { throw; }
}"""


def parses(body):
    return not parse_cpp(b"void f()" + body).has_error


def test_ordinary_statements_are_sound():
    assert is_sound(BODY.encode())


@pytest.mark.parametrize(
    "body",
    [b"{ a(); else b += 1; }", b"{ if (a) b(); c(); else ++d; }", b"{ int x[] = {1} f(); }", b"{ f(size_t + 1); }"],
)
def test_sound_pieces_do_not_make_a_broken_body_sound(body):
    assert (parses(body), is_sound(body)) == (False, False)


def test_a_damaged_body_is_sound_only_if_it_parses():
    tokens, chance = re.findall(r"\w+|\S|\s", BODY), random.Random(1)
    broken = 0
    for _ in range(1500):
        damaged = list(tokens)
        damaged[chance.randrange(1, len(tokens) - 1)] = chance.choice(["", *tokens])
        body = "".join(damaged).encode()
        if body.count(b"{") == body.count(b"}") and not parses(body):
            broken += 1
            assert not is_sound(body), body
    assert broken > 300
