"""Functors that a class template specialises for each device or type."""

import pytest
from support import edges, trace

FUNCTORS = """
--- pool.h
struct Cpu {};
struct Gpu {};
void on_cpu() {}
void on_gpu() {}
void anywhere() {}
template <typename Device, typename T> struct Pool { %s };
template <typename T> struct Pool<Cpu, T> { void operator()(T *out) { on_cpu(); } };
template <typename T> struct Pool<Gpu, T> { void operator()(T *out) { on_gpu(); } };
"""
GENERAL = ["void operator()(T *out);", "void operator()(T *out) { anywhere(); }", ""]


def ends(tmp_path, general, start):
    chain = trace(tmp_path, FUNCTORS % general + start, "start")
    return {node.name for node in chain.nodes} & {"on_cpu", "on_gpu", "anywhere"}, chain


@pytest.mark.parametrize("general", GENERAL)
def test_known_arguments_choose_one(tmp_path, general):
    reached, chain = ends(tmp_path, general, "void start(float *out) { Pool<Gpu, float> pool; pool(out); }\n")
    assert reached == {"on_gpu"}
    assert {edge.confidence for edge in edges(chain).values()} == {"exact"}


@pytest.mark.parametrize("general", GENERAL)
def test_an_open_argument_may_choose_any(tmp_path, general):
    start = "template <typename D> void start(float *out) { Pool<D, float> pool; pool(out); }\n"
    reached, chain = ends(tmp_path, general, start)
    assert reached == {"on_cpu", "on_gpu"} | ({"anywhere"} if "anywhere" in general else set())
    assert {edge.confidence for edge in chain.edges if edge.line == 9} == {"possible"}


def test_arguments_that_fit_none_choose_the_general_one(tmp_path):
    start = "struct Npu {};\nvoid start(float *out) { Pool<Npu, float> pool; pool(out); }\n"
    assert ends(tmp_path, GENERAL[1], start)[0] == {"anywhere"}
