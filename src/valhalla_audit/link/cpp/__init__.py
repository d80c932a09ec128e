"""Resolve C, C++ and CUDA: names, types, overloads, and what each call reaches."""
