"""pi's settings that take a skill out of every prompt, or keep the cache for longer."""

from lcm_tui.clients.billing import Remedies, Setting


def _turn_off(kind: str, name: str) -> str | None:
    return "disable-model-invocation: true" if kind == "skill" else None


REMEDIES = Remedies(
    _turn_off,
    "the front matter of its SKILL.md",
    one_hour_cache=Setting("your shell's profile", "export PI_CACHE_RETENTION=long"),
)
