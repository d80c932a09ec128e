"""Resolve C, C++ and CUDA: names, types, overloads, and what each call reaches.

The resolver is one object in four layers. `Program` knows the tree's declarations (`catalogue`, `includes`, `names`,
`definitions`, `bodies`). `Reader` gives a `Reading` of a body, with its types and selected overloads (`typed_body`,
`reading`, `overloads`). `Framer` puts a function in a calling context (`frames`). `CppResolver` expands such a frame
into edges and stops (`expansion`), finding each call's definitions with `targets` or `pointers`.

Start at `resolver.py`, then `CppExpander._call`. The opposite questions, who calls a function and who writes a
variable, are answered by `call_sites` and `writers`, which both rest on `users`.
"""
