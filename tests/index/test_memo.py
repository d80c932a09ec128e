import random

import pytest

from valhalla_audit.index import memo
from valhalla_audit.index.reads import Recorder


class Sums:
    def __init__(self):
        self.memo = memo.Memo(Recorder(), max_work=50)

    @memo.memoised("step", None)
    def leaf(self, number):
        return number

    @memo.memoised("step", None)
    def wide(self, count):
        return sum(self.leaf(number) for number in range(count))

    @memo.memoised("step", None)
    def deep(self, count):
        return count and self.deep(count - 1) + 1


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_what_is_given_up_does_not_depend_on_what_was_asked_before(monkeypatch, order):
    monkeypatch.setattr(memo, "MAX_OPEN", 20)
    expected = {("wide", n): sum(range(n)) if n < 50 else None for n in range(70)}
    expected |= {("deep", n): n if n < 20 else None for n in range(70)}
    questions = sorted(expected, reverse=order == "falling")
    if order == "shuffled":
        random.Random(0).shuffle(questions)
    sums = Sums()
    assert {(name, n): getattr(sums, name)(n) for name, n in questions} == expected
