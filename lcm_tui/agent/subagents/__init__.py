"""Sub-agents: child sessions with their own DAG and budget, of which only the answer returns."""
