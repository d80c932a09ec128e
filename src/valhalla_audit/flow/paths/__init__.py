"""The path engine. It owns paths, joins, bounds and summaries; a kind of bug gives it a `Quest` and an `Execution`."""
