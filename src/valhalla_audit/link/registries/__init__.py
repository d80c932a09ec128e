"""Join operators to kernels through the registries and schema files that templates describe.

A framework seldom calls a kernel directly: it registers the kernel under a key, and looks that up at run time. Each
`[[registry]]` or `[[schema]]` table of a template gets a matcher, which finds its registrations and resolves what they
register. The matchers are in the `*_sites.py` modules, `schemas.py` and `keyed.py`. `registries.py` indexes the results
by key and makes frames of them, and `calls.py` leads C++ calls to those frames. `mapping.py` and `fusion.py` make the
pack's tables.

Start with `entries.py`, then `registries.py`.
"""
