"""Checks a pack's static evidence against a real run. The only program run is the one that the user typed.

Start with `run.py`, which chooses the tool. Under gdb (`chain_run.py`, `debugger.py`), `stacks.py` records how the
chain's functions are entered and `calls.py` judges the chain by that, while `blocks.py` pairs allocations with their
releases. Under valgrind (`valgrind.py`), `memory_run.py` sets each leak beside the pack's verdict. Both read the pack
through `evidence.py`. `doctor.py` is the `doctor` command.
"""
