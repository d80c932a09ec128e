import random
from itertools import pairwise

import msgspec
import pytest
from sketch import sketch

from valhalla_audit.chains.fold import fold, unfolded
from valhalla_audit.model.chain import Stop


def names(story):
    return {node.name for node in story.nodes}


def noise(count, under="api"):
    return [f"{under} > {under}_noise{number}" for number in range(count)]


def test_a_small_chain_is_shown_whole():
    story = fold(sketch("api/python > bind/glue > run > launch/kernel", "run > check"))
    assert story.hidden == 0
    assert story.below == {}


def test_a_deep_kernel_beats_shallow_noise():
    spine = " > ".join(f"step{number}" for number in range(100))
    story = fold(sketch(f"api/python > bind/glue > {spine} > op/registry > launch/kernel", *noise(500)), limit=12)
    assert {"api", "bind", "step0", "step99", "op", "launch"} <= names(story)
    (link,) = [link for link in story.links if link.skipped]
    assert link.far == "step99"
    assert story.below[link.near] == len(link.skipped) > 90


def test_each_back_end_has_its_turn():
    cpu = [f"api/python > cpu{number}/kernel/cpu" for number in range(50)]
    assert "gpu" in names(fold(sketch(*cpu, "api > far > gpu/kernel/gpu"), limit=8))


def test_utilities_are_folded_with_what_they_call():
    story = fold(sketch("api/python > log::Write > flush/glue", "api > work"), ["log::*"])
    assert names(story) == {"api", "work"}
    assert story.below == {"api": 2}


def test_a_kernel_behind_a_utility_is_still_shown():
    story = fold(sketch("api/python > pool::Run > launch/kernel"), ["pool::*"])
    assert names(story) == {"api", "launch"}
    assert [node.name for node in story.links[0].skipped] == ["pool::Run"]


def test_the_entry_is_never_a_utility():
    assert names(fold(sketch("log::Write > flush"), ["log::*"])) == {"log::Write", "flush"}


def test_a_kept_node_is_shown():
    assert "api_noise99" in names(fold(sketch("api/python", *noise(100)), limit=5, keep={"api_noise99"}))


def test_a_shared_path_is_shown_once():
    story = fold(sketch("api/python > a > run > launch", "api > b > run"))
    assert [(link.near, link.again) for link in story.links if link.far == "run"] == [("a", False), ("b", True)]


def test_a_folded_link_keeps_the_doubt_and_conditions_of_its_edges():
    chain = sketch("api/python > ?u1 > u2 > launch/kernel")
    chain.edges[0] = msgspec.structs.replace(chain.edges[0], condition="A || B")
    chain.edges[2] = msgspec.structs.replace(chain.edges[2], condition="C")
    (link,) = fold(chain, ["u?"]).links
    assert (link.possible, link.condition) == (True, "(A || B) && C")


def test_callers_keep_the_public_python_names():
    others = [f"user{number} > leaf" for number in range(50)]
    chain = sketch("leaf", *others, "api/python > inner/python > bind/glue > a > b > leaf", direction="callers")
    assert {"api", "bind"} <= names(fold(chain, limit=10))


@pytest.mark.parametrize("seed", range(20))
def test_folding_invents_nothing_and_loses_no_count(seed):
    chance = random.Random(seed)
    roles = chance.choices(["python", "glue", "registry", "cpp", "kernel"], [9, 1, 1, 20, 1], k=300)
    words = [f"f{number}/{role}" for number, role in enumerate(roles)]
    paths = [f"{words[chance.randrange(max(0, at - 9), at)]} > {words[at]}" for at in range(1, 300)]
    chain = sketch(*paths, *(" > ".join(chance.sample(words, 2)) for _ in range(40)))
    story = fold(chain, ["f?7"], limit=40)
    assert len(story.nodes) <= 40
    assert sorted(link.far for link in story.links if not link.again) == sorted(names(story) - {"f0"})
    for link in story.links:
        way = [link.near, *(node.id for node in link.skipped), link.far]
        assert [(edge.source, edge.target) for edge in link.edges] == list(pairwise(way))
    assert sum(story.below.values()) == story.hidden
    assert len(unfolded(chain).links) == len(chain.edges)


def test_of_two_calls_the_one_with_more_below_is_opened():
    chain = sketch("api > small", "api > large > deep", *noise(50, "deep"), "small > getter")
    assert names(fold(chain, limit=2)) == {"api", "large"}


def test_the_story_keeps_to_the_subject_of_its_entry():
    others = [f"api.conv2d > resize{number} > op{number}/registry > fill{number}/kernel" for number in range(20)]
    chain = sketch("api.conv2d/python", *others, "api.conv2d > run_convolution > Conv/registry > launch/kernel")
    assert {"Conv", "launch"} <= names(fold(chain, limit=8))


def test_the_runtime_path_that_operators_share_is_shown_to_its_end():
    spine = " > ".join(f"step{number}" for number in range(30))
    stop = Stop(source="step29", name="Kernel::Launch", reason="dynamic", path="src/core.cc", line=1)
    paths = ("api/python > op/registry > Add::Launch/kernel", f"api > bind/glue > {spine}", *noise(100))
    assert {"Add::Launch", "bind", "step29"} <= names(fold(sketch(*paths, stops=[stop]), limit=15))


def test_no_back_end_of_a_shown_operator_seems_to_be_missing():
    chain = sketch("api/python > a/registry/cpu > k/kernel/cpu", "api > b/registry/gpu", *noise(100))
    chain.nodes[:] = [msgspec.structs.replace(n, name="Add") if n.role == "registry" else n for n in chain.nodes]
    assert {node.backend for node in fold(chain, limit=4).nodes} == {"", "cpu", "gpu"}


def test_a_kernel_that_launches_another_is_not_the_shared_runtime():
    stop = Stop(source="inner", name="Kernel::Launch", reason="dynamic", path="src/core.cc", line=1)
    assert fold(sketch("api/python > op/registry > Add::Launch/kernel > inner", stops=[stop])).dispatchers == set()


def test_a_schema_shows_its_kernel_on_each_back_end():
    chain = sketch("api/python > add/registry > on_gpu/kernel/gpu", "add > on_cpu/kernel/cpu", *noise(100))
    assert names(fold(chain, limit=4)) == {"api", "add", "on_gpu", "on_cpu"}


def test_a_gradient_beside_its_forward_twin_is_a_side_road():
    chain = sketch("conv/python > launch > InputGrad > a/kernel", "InputGrad > b/kernel", "launch > Forward > c/kernel")
    assert names(fold(chain, limit=4)) == {"conv", "launch", "Forward", "c"}


@pytest.mark.parametrize(("entry", "shown"), [("dense", "multiply"), ("reshape", "copy")])
def test_what_only_lays_a_tensor_out_comes_after_what_computes(entry, shown):
    chain = sketch(f"{entry}/python > Reshape/registry > copy/kernel", f"{entry} > MatMul/registry > multiply/kernel")
    assert shown in names(fold(chain, limit=3))
