"""Cline, and its forks Roo Code and Kilo Code."""

from lcm_tui.clients.client import Client, Wording

CLIENT = Client("cline", "Cline", __name__, wording=Wording(trailing_tags=("environment_details",)))
