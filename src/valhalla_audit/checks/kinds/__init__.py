"""One module for each kind of rule. `runner.py` lists them, and the modules beside it answer what they ask."""
