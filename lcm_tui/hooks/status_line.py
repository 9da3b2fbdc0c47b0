"""One line for Claude Code's status line. It is drawn many times a minute, so this imports next to nothing."""

import json
import sys
import time


def print_line() -> None:
    """From the JSON that the client gives on stdin. What that lacks is left out."""
    try:
        given = json.loads(sys.stdin.buffer.read())
        line = " · ".join(filter(None, [_fullness(given), _cache(given)]))
    except (ValueError, TypeError, AttributeError, OverflowError):
        line = ""
    sys.stdout.buffer.write(f"{line}\n".encode())


def _fullness(given: dict[str, dict[str, float]]) -> str:
    window = given.get("context_window") or {}
    share, tokens = window.get("used_percentage"), window.get("total_input_tokens")
    return "" if share is None else f"prompt {share:.0f}% full" + (f" ({tokens / 1000:,.0f}k)" if tokens else "")


def _cache(given: dict[str, dict[str, float]]) -> str:
    """A time of day, since a countdown would stand still while the person is away."""
    if not (expiry := (given.get("prompt_cache") or {}).get("expires_at")):
        return ""
    return time.strftime("cache expires %H:%M", time.localtime(expiry)) if expiry > time.time() else "cache expired"
