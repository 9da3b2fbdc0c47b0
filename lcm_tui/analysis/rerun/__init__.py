"""Sending a past call again with one thing changed, and finding the text that caused a behaviour."""
