"""An abstract interpreter for Python: which functions, classes and objects an expression may give.

Such questions are mutually recursive: a call's result needs its variables, and a variable needs the calls that were
assigned to it. So each module here is a `Part` that asks the others through the one `Interpreter`, in `core.py`.
Nothing here knows of frames or edges.
"""
