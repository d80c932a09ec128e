"""Which public APIs a file, a name or a change can affect, and what could hide more."""
