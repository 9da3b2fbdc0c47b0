"""A terminal debugger for an LLM agent's memory."""
