"""One snapshot of a folder or a git revision: files, encodings, digests.

A `Tree` (`tree.py`) lists and reads every path of a folder, a commit or git's index (`folder.py`, `committed.py`,
`staged.py`). A `Snapshot` picks the audited files from it by the rules of `selection.py`, and holds their digests.
Start with `snapshot.py`. All use of git goes through `git.py`, and the cache is in `store.py`.
"""
