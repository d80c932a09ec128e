"""A profiler's measured time, laid over the chains. It was seen on one machine, so it goes to `observations/`."""
