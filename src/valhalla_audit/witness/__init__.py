"""A second opinion on the resolvers: do the cited lines alone support a chain? It shares no code with them.

Start with `faults.py`, which checks each node and edge against its excerpts, read by `reading.py`. `paths.py` works out
again what each public API reaches, with the transitive closure in `closure.py`.
"""
