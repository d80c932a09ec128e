"""Resolve calls on demand, within each language and across the border between them.

The unit is a frame: a symbol in a calling context, which expands to edges (calls that were resolved) and stops (calls
that were not). `cpp/` and `python/` are the front ends that make frames. `bridges/` and `cython/` say what native code
gives to Python, `registries/` joins the calls that go through a framework's tables, and `builds/` says which files are
compiled together.

Start with `frames.py`, the vocabulary that they share, then `linker.py`, which wires them together.
"""
