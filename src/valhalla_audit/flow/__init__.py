"""Analyses that follow control and data flow inside C and C++ functions, on demand.

`graph.py` builds a body's control-flow graph, and `paths/` explores its paths symbolically. Each kind of bug is a
client of that engine: `ownership/` for leaks and misuse after release, `nullness.py`, and `gil/`. `outside.py` has what
they know of library functions. `values/` is separate: the data-flow graph that the numerics checks read.

Start at `survey.py`, which runs them all over a tree. `nullness.py` is the smallest client to learn the engine from.
"""
