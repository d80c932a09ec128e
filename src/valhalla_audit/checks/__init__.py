"""One module per kind of rule; all give the same kind of finding."""
