"""One module for each kind of rule, each with a `check(rule, inspection)` that gives an `Outcome`.

`checks/runner.py` calls them, and `templates/rules.py` has their tables. `argument.py` is the shortest to learn from.
"""
