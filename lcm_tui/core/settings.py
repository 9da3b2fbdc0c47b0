"""A session's settings. They are part of its ledger, so each step knows its own."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

from lcm_tui.core.errors import BadInput
from lcm_tui.core.stored import added, checked, stored_fields
from lcm_tui.core.tokens import text_tokens

OFFLINE = "offline"
PROVIDERS = ("anthropic", "openai")
DEFAULT_WINDOW = 200_000
MIN_WINDOW = 2_000
MAX_WINDOW = 100_000_000
_ESTIMATES = ("system_tokens", "tools_tokens")

Number = int | float
"""A whole number stays one, so that it is stored as it was."""


@dataclass(frozen=True)
class Settings:
    window: int = DEFAULT_WINDOW
    threshold: Number = 0.65
    """Compaction starts at this share of the room that the fixed parts leave under the limit."""
    model: str = ""
    summarizer: str = OFFLINE
    summarizer_timeout: Number = 60.0
    """Seconds of silence after which a summarizer counts as failed."""
    strategy: str = "lcm"
    names: bool = True
    """Whether the `lcm` strategy keeps a name index."""
    hybrid: bool = False
    """Whether `retrieve` ranks by hybrid search rather than BM25."""
    archive_after: int = 0
    """The age, in human turns, at which `retrieve` archives turns into the DAG; 0 for never."""
    system: str = ""
    tools: list[dict[str, Any]] = field(default_factory=list)
    provider: str = added("anthropic")
    """The protocol in which the model is called."""
    thinking_is_bound: bool = added(True)
    """Whether thinking is valid only after the prefix that it followed, as Claude's is. OpenAI's outlives an epoch."""
    compacts_at: int = added(0)
    """Where the agent that recorded the session compacts, if that is known. It is then the limit."""
    no_result: str = added("")
    """What that agent sends for a tool call that was never answered."""
    words: bool = added(True)
    """Whether the `lcm` strategy keeps what the person typed."""

    def __post_init__(self) -> None:
        if self.window < MIN_WINDOW:
            raise BadInput(f"A window of {self.window:,} tokens is too small; use at least {MIN_WINDOW:,}.")
        if self.window > MAX_WINDOW:
            raise BadInput(f"A window of {self.window:,} tokens is too large; use at most {MAX_WINDOW:,}.")
        if self.provider not in PROVIDERS:
            raise BadInput(f"The provider must be {' or '.join(PROVIDERS)}, not {self.provider[:40]!r}.")
        if not 0.2 <= self.threshold <= 1:
            raise BadInput(f"The threshold must be between 0.2 and 1, not {self.threshold}.")
        if not 0 < self.summarizer_timeout < math.inf or self.archive_after < 0:
            raise BadInput("The summarizer_timeout must be above 0, and archive_after not below it.")

    @property
    def reserve(self) -> int:
        return min(20_000, self.window // 4)

    @property
    def limit(self) -> int:
        return self.compacts_at if 0 < self.compacts_at < self.window else self.window - self.reserve

    @property
    def keeps_words(self) -> bool:
        return self.words and self.strategy == "lcm"

    @property
    def keeps_index(self) -> bool:
        return self.names and self.strategy == "lcm"

    def differing(self, wanted: "SettingChanges") -> "SettingChanges":
        return settings_among({name: value for name, value in wanted.items() if getattr(self, name) != value})

    def tool_named(self, name: str) -> str:
        """What the agent calls one of our tools, with any prefix that MCP gave it; nothing if it lacks the tool."""
        described = (inner if isinstance(inner := tool.get("function"), dict) else tool for tool in self.tools)
        names = (str(tool.get("name", "")) for tool in described)
        return next((own for own in names if re.fullmatch(rf"(?:[\w.:/-]{{0,100}}[_.:/-])?{name}", own)), "")

    @cached_property
    def system_tokens(self) -> int:
        return text_tokens(self.system) if self.system.strip() else 0

    @cached_property
    def tools_tokens(self) -> int:
        return text_tokens(json.dumps(self.tools, ensure_ascii=False)) if self.tools else 0

    def to_json(self) -> dict[str, object]:
        """With the estimates, so that a better estimator never changes the sizes of a stored prompt."""
        return stored_fields(self) | {name: getattr(self, name) for name in _ESTIMATES}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Settings":
        settings = checked(data, cls, "settings")
        vars(settings).update({name: data[name] for name in _ESTIMATES if name in data})
        return settings


class SettingChanges(TypedDict, total=False):
    """Some of the fields of Settings."""

    window: int
    threshold: Number
    model: str
    summarizer: str
    summarizer_timeout: Number
    strategy: str
    names: bool
    hybrid: bool
    archive_after: int
    system: str
    tools: list[dict[str, Any]]
    provider: str
    thinking_is_bound: bool
    compacts_at: int
    no_result: str
    words: bool


def settings_among(values: Mapping[str, object]) -> SettingChanges:
    """Those of the values that are fields of Settings, checked. None counts as not given."""
    return checked({name: value for name, value in values.items() if value is not None}, SettingChanges, "settings")
