"""`valhalla mcp`: a server for coding agents, and the process behind it that keeps the analysis."""
