"""Per-function control flow, value sets and ownership summaries, on demand."""
