"""Calls to a model. The only package that imports anthropic, and it does so lazily."""
