"""Check the rules of a plan against the source, and turn the outcomes into findings.

Start at `runner.py`. It hands each rule to its module in `kinds/`, with an `Inspection` through which to search the
code, and gets back an `Outcome`: the sites that keep the rule, break it, or leave it in doubt. The other modules are
analyses that several kinds share, such as `uses`, `guards` and `possible_values`; `numerics/` has the floating-point
hazards. Last, `fingerprints` and `waivers` apply to every finding of an audit.
"""
