"""Where a pack keeps the files that are read back. The view that writes any other file names it."""

ANCHORS = "evidence/anchors.csv"
CHAINS = "evidence/call_chain.json"
COVERAGE = "evidence/coverage.csv"
FINDINGS = "evidence/findings.json"
LIFECYCLE = "evidence/memory_lifecycle/lifecycle.csv"
UNWITNESSED = "evidence/unwitnessed.csv"
