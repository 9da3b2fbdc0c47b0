"""The kinds of content in a prompt and those who wrote it: what each is called, and its colour."""

from collections.abc import Mapping

KINDS = {
    # a row's kind: (name, colour), in the gauge's order
    "unseen": ("sent but not logged", "faint"),
    "system": ("system prompt", "system"),
    "tools": ("tools", "faint"),
    "memory": ("memory", "orange"),
    "skills": ("skills", "red"),
    "mode": ("mode", "warn"),
    "standing": ("client's text", "system"),
    "summary": ("summaries", "summary"),
    "names": ("name index", "names"),
    "working": ("working state", "orange"),
    "state": ("state", "orange"),
    "pin": ("pinned", "pin"),
    "words": ("your words", "human"),
    "task": ("latest request", "human"),
    "retrieved": ("retrieved", "names"),
    "kept": ("kept by the agent", "human"),
    "earlier": ("earlier messages", "dim"),
    "message": ("messages", "message"),
    "tool_result": ("tool results", "tool_result"),
}
SPEAKERS = {"human": "you", "agent": "agent", "tool": "result", "injected": "client"}


def kind_name(kind: str) -> str:
    return KINDS[kind][0] if kind in KINDS else kind


def kind_colour(kind: str) -> str:
    return KINDS[kind][1] if kind in KINDS else "dim"


def in_gauge_order(totals: Mapping[str, int]) -> dict[str, int]:
    """Tokens by kind, without the kinds that have none."""
    return {kind: totals[kind] for kind in {**KINDS, **totals} if totals.get(kind)}


# The colours of the app and of the pages that it writes, and what each stands for.

COLOURS = {
    # name: (dark, light)
    "background": ("#14161d", "#fbfaf7"),
    "surface": ("#1c1f29", "#f0eee8"),
    "cursor": ("#2f3650", "#d5def5"),
    "resting": ("#26272b", "#e9e8e6"),  # Grey enough to stay grey in 256 colours.
    "line": ("#3c3e45", "#cfcbc0"),
    "faint": ("#596078", "#9d9a91"),
    "faded": ("#717891", "#85837d"),
    "chart": ("#4f6fb3", "#8fabe3"),
    "dim": ("#8990a8", "#6b6a68"),
    "text": ("#d5d9e6", "#24262e"),
    "blue": ("#7aa5f8", "#2a5cc4"),
    "cyan": ("#62c6cf", "#0c7783"),
    "green": ("#98cf80", "#37782a"),
    "yellow": ("#e8c273", "#906400"),
    "orange": ("#f09b68", "#b5511a"),
    "red": ("#f27a8a", "#c02c45"),
    "purple": ("#b99af5", "#7445c4"),
    "pink": ("#e893cf", "#ab3689"),
}
ROLES = {
    "accent": "blue", "good": "green", "warn": "orange", "bad": "red", "selected": "yellow",
    "human": "green", "agent": "blue", "tool": "cyan", "injected": "dim",
    "system": "dim", "summary": "purple", "names": "pink", "pin": "yellow", "message": "blue", "tool_result": "cyan",
    "live": "green", "recorded": "yellow", "simulated": "purple", "proxied": "cyan", "managed": "green",
}  # fmt: skip


def colour(name: str, dark: bool) -> str:
    return COLOURS[ROLES.get(name, name)][not dark]
