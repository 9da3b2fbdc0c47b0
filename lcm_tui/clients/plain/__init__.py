"""Any program that saves its messages as a provider's API has them."""

from lcm_tui.clients.client import Client

CLIENT = Client("plain", "lists of Anthropic or OpenAI messages", __name__)
