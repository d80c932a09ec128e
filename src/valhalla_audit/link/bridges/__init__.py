"""Bridges from Python to native code: find what each extension module binds, and to which C++ functions.

Bindings are made by set-up code, which runs when a module is imported and may use loops, tables and helper functions.
So `machine.py` and `calls.py` interpret that code abstractly, and offer each call to the binding libraries:
`pybind.py`, `boost.py` and `cpython.py`. `swig.py` reads declarations instead, and `foreign.py` serves ctypes and cffi.
The result is the table of `records.py`, which `natives.py` presents as Python objects and as frames.

Start with `survey.py`, then `run.py` and `pybind.py`.
"""
