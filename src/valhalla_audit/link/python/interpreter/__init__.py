"""A demand-driven abstract interpreter for Python: which functions, classes and objects an expression may evaluate to.

Such questions are mutually recursive: a call's result needs its variables, and a variable needs the calls that were
assigned to it. So each module here is a `Part` that asks the others through the one `Interpreter`, in `core.py`, which
they call `world`. Nothing here knows of frames or edges.

Start with `evaluation.py`, which hands each kind of expression to `variables.py`, `attributes.py`, `calls.py` or
`containers.py`. `contexts.py` bounds the values, and `framework.py` applies what templates say.
"""
