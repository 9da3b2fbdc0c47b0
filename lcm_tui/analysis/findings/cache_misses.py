"""Calls that paid again for a prefix which the call before had already sent."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from lcm_tui.analysis import prices
from lcm_tui.analysis.costs import Tariff
from lcm_tui.analysis.findings.finding import Evidence, Finding
from lcm_tui.analysis.history import CallSetup, History
from lcm_tui.analysis.pauses import HOUR, RestartSizes, Savings, one_hour_saving, restart_savings
from lcm_tui.core.events import Call
from lcm_tui.core.messages import Usage, result_blocks
from lcm_tui.core.requests import HISTORY_FIELD, Exact
from lcm_tui.core.strings import compact_number, duration
from lcm_tui.core.tokens import text_tokens

_FEWEST_TOKENS = 4000
_LEAST_SHARE = 0.2
_ALWAYS_FROM = 20_000
_SHORT_LIFE, _OPENAI_LIFE = 300, 1800
_OPENAI_MODEL = re.compile(r"gpt-|codex|(?:^|/)o\d")
_LIVES = {_SHORT_LIFE: "5 minutes", _OPENAI_LIFE: "30 minutes", HOUR: "hour"}
_SHRINKAGE = 200
_COMPACTION_WEIGHT = 0.25
"""A compaction has to end the cached prefix, so less can be done about that miss than about others."""
_BILLING_LINE = "x-anthropic-billing-header"
"""A first system block that changes by itself, and that the provider leaves out of the cached prefix."""
_CHANGED = {"tools": "the tools", "system": "the system prompt", "steering": "a pin, an undo or a setting"}
_REMEDIES = {
    "steering": "Each such change begins a new cached prefix, so make them together or just after a compaction.",
    "idle": "",  # It depends on all the pauses together: see `pauses.advice`.
    "model": "Each model has its own cache. Switch at the start of a session or after a compaction, or give the "
    "other model a sub-agent.",
    "tools": "Load the tools and MCP servers that a session needs at its start; they come first in the prompt.",
    "system": "Keep dates and other changing text out of the system prompt, and change its files between sessions.",
    "compaction": "Every compaction costs this once. Fewer, deeper ones cost less than many small ones.",
    "clearing": "Clearing old results rewrites the prompt from the first of them on. Compact instead, or clear "
    "many at once.",
    "edit": "Anything that changes an earlier message ends the cached prefix there. `lcm-tui wrap` records the "
    "exact requests, to show what changed.",
    "new_turn": "Not even the system prompt was cached. If you restarted the agent there, that prompt had probably "
    "changed, so keep it running; `lcm-tui wrap` would show the difference.",
    "unknown": "Run the agent under `lcm-tui wrap`: the exact requests show whether the client changed the prompt "
    "or the provider dropped its cache.",
}


class _Metered(Struct, frozen=True):
    call: Call
    usage: Usage
    position: int
    asked: float
    """When its request left. A call's own time is often that of its reply."""


def cache_misses(history: History, tariff: Tariff) -> tuple[list[Finding], dict[int, Savings]]:
    """Also, by the number of a call, what other ways of taking breaks would have saved on it."""
    metered = [_metered(history, call, call.usage) for call in history.calls if call.usage and call.usage.prompt]
    misses = {index: finding for index, finding in _misses(history, tariff, metered) if finding}
    return list(misses.values()), dict(_savings(history, tariff, metered, misses))


def _savings(
    history: History, tariff: Tariff, metered: list[_Metered], misses: dict[int, Finding]
) -> Iterator[tuple[int, Savings]]:
    idle = {index: miss.tokens for index, miss in misses.items() if miss.cause == "idle"}
    steps = [each.call.step for each in metered]
    after_compactions = [bisect_left(steps, cut.step) for cut in history.cuts if cut.is_compaction]
    restart = RestartSizes.of([each.usage.prompt for each in metered], after_compactions) if idle else None
    for index, now in enumerate(metered):
        call, usage = now.call, now.usage
        could_be_longer = usage.cache_write and not usage.cache_write_1h and "claude" in call.model
        if (could_be_longer or index in idle) and not usage.copied and (rates := tariff.price(call.model, usage)):
            missed = idle.get(index, 0)
            found = missed if now.asked - metered[index - 1].asked <= HOUR else 0
            longer = one_hour_saving(usage, rates, found) if could_be_longer else 0
            others = restart_savings(usage, rates, missed, restart) if restart and missed else (0, 0)
            yield call.number, Savings(longer, *others)


def _misses(history: History, tariff: Tariff, metered: list[_Metered]) -> Iterator[tuple[int, Finding | None]]:
    cached = {each.call.model for each in metered if each.usage.cache_read or each.usage.cache_write}
    life, longest_hit = _SHORT_LIFE, 0.0
    for index, (before, now) in enumerate(pairwise(metered), 1):
        if before.usage.cache_write:
            life = HOUR if before.usage.cache_write_1h else _SHORT_LIFE
        if now.usage.copied or before.call.model not in cached:
            continue
        # Where writes are reported, only what was written or read could have been found again.
        stored = before.usage.cache_read + before.usage.cache_write if before.usage.cache_write else before.usage.prompt
        expected = min(stored, now.usage.prompt)
        missed = expected - now.usage.cache_read
        if missed < _FEWEST_TOKENS or missed < min(_ALWAYS_FROM, expected * _LEAST_SHARE):
            longest_hit = max(longest_hit, now.asked - before.asked)
            continue
        # Only Anthropic's lifetimes are exact. For the others, go also by what this session has shown.
        if _OPENAI_MODEL.search(now.call.model):
            lasts = max(_OPENAI_LIFE, longest_hit)
        else:
            lasts = life if before.usage.cache_write or now.usage.cache_write else max(life, longest_hit)
        yield index, _finding(history, tariff, metered, index, missed, lasts)


def _metered(history: History, call: Call, usage: Usage) -> _Metered:
    position = history.position_at(call.step)
    latest = max([message.time for message in history.messages[max(0, position - 4) : position]], default=call.time)
    return _Metered(call, usage, position, min(latest, call.time))


def _finding(
    history: History, tariff: Tariff, metered: list[_Metered], index: int, missed: int, life: float
) -> Finding | None:
    before, now = metered[index - 1 : index + 1]
    call, usage = now.call, now.usage
    cause, why, position = _cause(history, metered, index, life)
    if cause == "compaction":
        cut = history.cuts[bisect_left(history.cuts, call.step, key=lambda cut: cut.step) - 1]
        if (missed := missed - text_tokens(cut.summary() or "")) < _FEWEST_TOKENS:  # The summary is new text.
            return None
    known = tariff.price(call.model, usage)
    rates = known or prices.USUAL
    if (extra := missed * (rates.uncached(usage) - rates.cache_read) / 1e6) <= 0:
        return None
    evidence = tuple(
        Evidence(
            f"{name} sent {each.usage.prompt:,} tokens, {each.usage.cache_read:,} of them cached", "", each.position
        )
        for name, each in [("The call before", before), ("This call", now)]
    )
    if now.asked > before.asked:
        evidence += (Evidence(f"They were {duration(now.asked - before.asked)} apart"),)
    harm = extra * (_COMPACTION_WEIGHT if cause == "compaction" else 1)
    wording = f"A call paid again for {compact_number(missed)} tokens{why}."
    cost, position = extra if known else None, position or now.position
    return Finding(
        "cache_miss", cause, call.step, position, missed, cost, harm, wording, "", evidence, _REMEDIES[cause]
    )


def _cause(history: History, metered: list[_Metered], index: int, life: float) -> tuple[str, str, int]:
    """Its name, its clause, and the message at which the prompt changed if that is known."""
    before, now = metered[index - 1 : index + 1]
    first, last = (bisect_left(history.cuts, each.call.step, key=lambda cut: cut.step) for each in (before, now))
    cuts = history.cuts[first:last]
    if any(cut.is_compaction for cut in cuts):
        return "compaction", ", because a compaction had rewritten the prompt", 0
    if now.usage.tier != before.usage.tier and now.call.model == before.call.model:
        return "model", ", because the speed or tier of the model changed", 0
    if now.call.model != before.call.model:
        return "model", f", because the model changed from {before.call.model} to {now.call.model}", 0
    if (pause := now.asked - before.asked) > life:
        lasts = _LIVES.get(int(life)) if now.usage.cache_write else None
        outlasted = f", longer than the cache's {lasts}" if lasts else ", in which the cache expired"
        length = f"5 min {pause - _SHORT_LIFE:.0f} s" if pause < _SHORT_LIFE + 59 else duration(pause)
        return "idle", f" after a pause of {length}{outlasted}", 0
    if cuts:
        freed = before.usage.prompt - now.usage.prompt
        gain = f" to free {compact_number(freed)}" if freed > 0 else ""
        return "clearing", f", because old tool results were cleared{gain}", min(cuts[0].gone, default=0)
    if change := _change(history.requests[before.call.number - 1 : now.call.number]):
        part, number = change
        return part, f", because {_CHANGED.get(part, f'message {number} of the request')} had changed", 0
    if _loads_tools(history, before.position, now.position):
        return "tools", ", because the agent had just loaded more tools", 0
    if before.usage.prompt - now.usage.prompt > _SHRINKAGE:
        at = _first_uncached(metered, index)
        where = f" from about message #{at} on" if at else ""
        return "edit", f", because the client had removed something from the history{where}", at
    if not now.usage.cache_read and any(
        message.origin == "human" for message in history.messages[before.position : now.position]
    ):
        return "new_turn", " just after you wrote; the cause is unknown", 0
    return "unknown", "; the cause is unknown", 0


def _loads_tools(history: History, after: int, last: int) -> bool:
    results = (message.position for message in history.messages[after:last] if message.uses_tools)
    blocks = (result_blocks(result) for at in results for result in history.read(at).blocks("tool_result"))
    return any(block["type"] == "tool_reference" for content in blocks for block in content)


def _first_uncached(metered: list[_Metered], index: int) -> int:
    """The message after the longest earlier prompt that the cached part still covers; 0 if it covers none."""
    cached = metered[index].usage.cache_read
    earlier = (metered[at] for at in range(index - 1, max(-1, index - 1000), -1))
    return next((each.position + 1 for each in earlier if each.usage.prompt <= cached + _SHRINKAGE), 0)


def _change(requests: list[CallSetup]) -> tuple[str, int] | None:
    """Between the first and the last of them."""
    old, new = requests[0], requests[-1]
    if old.exact and new.exact and (first := old.exact()) and (second := new.exact()):
        return change_between(first, second)
    if old.preamble != new.preamble:
        return "tools" if old.preamble.tools != new.preamble.tools else "system", 0
    return ("steering", 0) if any(request.is_steered for request in requests[1:]) else None


def change_between(before: Exact, now: Exact) -> tuple[str, int] | None:
    """Where one request stops being the beginning of the next: the part, and the number of its message."""
    for part, key in [("tools", "tools"), ("system", "system"), ("system", "instructions")]:
        if _plain(before.body.get(key)) != _plain(now.body.get(key)):
            return part, 0
    old, new = (each.body.get(HISTORY_FIELD[each.dialect]) for each in (before, now))
    if not isinstance(old, list) or not isinstance(new, list):
        return None
    changed = (number for number, pair in enumerate(zip(old, new, strict=False), 1) if _differ(*pair))
    return ("edit", number) if (number := next(changed, 0)) else None


def _differ(old: object, new: object) -> bool:
    return old != new and _plain(old) != _plain(new)


def _plain(value: object) -> object:
    """Without cache marks, and with a lone text block as its text."""
    if isinstance(value, dict):
        if value.get("type") == "text":
            return value.get("text")
        return {key: _plain(item) for key, item in value.items() if key != "cache_control"}
    if isinstance(value, list):
        items = [item for item in map(_plain, value) if not (isinstance(item, str) and item.startswith(_BILLING_LINE))]
        return items[0] if len(items) == 1 and isinstance(items[0], str) else items
    return value
