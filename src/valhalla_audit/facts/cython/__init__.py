"""Cython, read with its own parser. Calls are followed in it as in Python, and memory as in C++."""
