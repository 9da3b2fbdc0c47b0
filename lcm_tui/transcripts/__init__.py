"""Saved sessions: reading, importing, following and exporting them."""
