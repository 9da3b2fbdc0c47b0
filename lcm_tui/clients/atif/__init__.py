"""ATIF, Harbor's trajectory format."""

from lcm_tui.clients.client import Client

CLIENT = Client("atif", "ATIF", __name__)
