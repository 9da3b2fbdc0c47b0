"""The engine inside another agent: what its hook and its plugin run, and how they are installed."""
