"""All that is particular to one agent or format. To add one, give it a folder and a place in this list."""

from lcm_tui.clients import (
    atif,
    claude_code,
    cline,
    codex,
    copilot,
    gemini,
    lossless_claw,
    openclaw,
    opencode,
    pi,
    plain,
    qwen,
)
from lcm_tui.clients.client import Client, Feature, T

CLIENTS: tuple[Client, ...] = tuple(
    folder.CLIENT
    for folder in (claude_code, codex, pi, opencode, openclaw, gemini, qwen, copilot, lossless_claw, cline, atif, plain)
)
"""A file goes to the first that recognizes it, so the loosest formats come last."""


def client_named(name: str) -> Client | None:
    return next((client for client in CLIENTS if client.name == name), None)


def parts(part: Feature[T]) -> dict[Client, T]:
    """Of each client that has one."""
    return {client: found for client in CLIENTS if (found := client.part(part)) is not None}
