"""Where a pack keeps the files that are read back. The view that writes any other file names it."""

ANCHORS = "evidence/anchors.csv"
CHAINS = "evidence/call_chain.json"
COVERAGE = "evidence/coverage.csv"
FINDINGS = "evidence/findings.json"
LIFECYCLE = "evidence/memory_lifecycle/lifecycle.csv"
CROSSINGS = "evidence/mounts/crossings.csv"
MOUNTED_COVERAGE = "evidence/mounts/coverage.csv"
UNWITNESSED = "evidence/unwitnessed.csv"

API_REACH = "evidence/api_reach.csv"
KERNEL_REACH = "evidence/kernel_reach.csv"
PATH_NODES = "evidence/paths/nodes.jsonl"
PATH_EDGES = "evidence/paths/edges.jsonl"
PATH_CONTEXTS = "evidence/paths/contexts.jsonl"
PATH_STARTS = "evidence/paths/starts.jsonl"
REACH_FILES = (API_REACH, KERNEL_REACH, PATH_NODES, PATH_EDGES, PATH_CONTEXTS, PATH_STARTS)  # `--quick` has none
