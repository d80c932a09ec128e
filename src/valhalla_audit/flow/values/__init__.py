"""Data flow in one function: where each value comes from, its number format, and what is known of its size.

`graph.py` has the graph, which `cpp.py` and `python.py` build from a body. A C++ template is read once for each
instantiation: `elements.py` gives its types, and `live.py` the code that they leave. Start at `graph.py`.

For the constants that one expression may hold, across functions, see `checks.possible_values`.
"""
