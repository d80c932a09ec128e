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


class Tangle:
    """Questions of every kind that ask each other at random. An answer is the set of all that it met."""

    EFFORTS = (memo.Effort(3, 4, functions=4, recursive=1), memo.Effort(2, 2, functions=3), memo.Effort(1, 1))

    def __init__(self, asks):
        self.memo = memo.Memo(Recorder(), max_calls=3, efforts=self.EFFORTS)
        self.asks, self.worked = asks, 0

    def ask(self, question):
        return getattr(self, question[0])(question)

    def _answer(self, question):
        self.worked += 1
        if question[0] == "call":
            self.memo.follow(str(question))
        return frozenset({question}).union(*map(self.ask, self.asks[question]))

    step, call, fact, field = (
        memo.memoised(kind, frozenset(), frozenset({"cut"}))(lambda self, question: self._answer(question))
        for kind in ("step", "call", "fact", "field")
    )


@pytest.mark.parametrize("seed", range(150))
def test_a_search_gives_one_answer_whatever_was_asked_before(seed):
    chance = random.Random(seed)
    questions = [(chance.choice(["step", "call", "call", "fact", "field"]), n) for n in range(14)]
    asks = {each: chance.sample(questions, chance.choice([0, 1, 1, 2, 3])) for each in questions}
    alone = {each: Tangle(asks).ask(each) for each in questions}
    shared = Tangle(asks)
    assert {each: shared.ask(each) for each in chance.sample(questions, len(questions))} == alone


def test_a_search_that_follows_too_many_functions_goes_less_deep_and_says_so():
    top, middle, leaves = ("call", 0), ("call", 1), [("call", n) for n in range(2, 5)]
    asks = {top: [middle], middle: leaves} | {leaf: [] for leaf in leaves}
    assert Tangle(asks).ask(middle) == {middle, *leaves}
    assert Tangle(asks).ask(top) == {top, middle, "cut"}


def test_fewer_functions_are_followed_in_a_recursion():
    top, left, right, leaf = (("call", n) for n in range(4))
    plain = {top: [left, right], left: [], right: [leaf], leaf: []}
    assert Tangle(plain).ask(top) == {top, left, right, leaf}
    assert Tangle(plain | {left: [top], right: [top, leaf]}).ask(top) == {top, left, right, "cut"}


def test_fields_that_need_each_other_are_searched_once_for_all_askers():
    fields = [("field", n) for n in range(30)]
    askers = [("step", n) for n in range(200)]
    tangle = Tangle(dict.fromkeys(fields, fields) | dict.fromkeys(askers, fields[:1]))
    assert "cut" in tangle.ask(askers[0])
    before = tangle.worked
    for asker in askers:
        tangle.ask(asker)
    assert tangle.worked - before == len(askers) - 1
