"""Cython, read with its own parser. Calls are followed in it as in Python, and memory as in C++.

So one parse (`parsing.py`) is lowered twice: to Python's facts by `statements.py` and `expressions.py`, and to C++
facts by `c_facts.py` and `c_text.py`. Start with `extract.py`.
"""
