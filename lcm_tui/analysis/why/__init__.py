"""Why the agent did that: the corrections that people made, what the model had been told, and what recurs."""
