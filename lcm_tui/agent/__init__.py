"""The live agent: its loop, tools, sub-agents and map operators."""
