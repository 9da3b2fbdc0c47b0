"""How things are worded and drawn. No widgets."""
