"""Questions about a stored session. Nothing here calls a model."""
