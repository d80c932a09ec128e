import pytest

from valhalla_audit.model.patterns import GLOB, GLOB_OF_CPP_END, GLOB_OF_END, LITERAL, RULE, SEARCH, Patterns

NAMES = ["Give", "ge::Give", "ge::Pool::Give", "top::ge::Give", "ge.Give", "ge::Forgive", "ge::operator*"]


@pytest.mark.parametrize(
    ("syntax", "text", "matched"),
    [
        (RULE, "ge::*ive", "ge::Give top::ge::Give ge.Give ge::Forgive"),
        (RULE, "::ge.Give", "ge::Give ge.Give"),
        (RULE, "G?ve", ""),
        (RULE, "::", ""),
        (LITERAL, "operator*", "ge::operator*"),
        (LITERAL, "Pool.Give", "ge::Pool::Give"),
        (SEARCH, "ge.*G?ve", "ge::Give ge::Pool::Give top::ge::Give ge.Give"),
        (GLOB, "ge::*Give", "ge::Give ge::Pool::Give"),
        (GLOB, "[FG]ive", "Give"),
        (GLOB_OF_END, "Give", "Give ge::Give ge::Pool::Give top::ge::Give ge.Give"),
        (GLOB_OF_END, "ge.Give", "ge.Give"),
        (GLOB_OF_CPP_END, "Gi*", "Give ge::Give ge::Pool::Give top::ge::Give"),
    ],
)
def test_each_syntax_matches_just_its_names(syntax, text, matched):
    assert [name for name in NAMES if name in Patterns([text], syntax)] == matched.split()


def test_no_pattern_matches_nothing():
    assert not any(name in Patterns([], syntax) for name in ("", "a") for syntax in (RULE, GLOB))


def test_a_last_part_may_match_whatever_its_scope():
    patterns = Patterns(["::ge::Pool::Gi*"], any_case=True)
    assert patterns.may_match("give")
    assert not patterns.may_match("Pool")
