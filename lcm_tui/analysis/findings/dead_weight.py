"""Large results and pastes that stayed in the prompt long after their last use."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from lcm_tui.analysis.findings.finding import SUBJECT, Evidence, Finding, HoldingCosts
from lcm_tui.analysis.history import History, MessageInfo, ToolUse
from lcm_tui.analysis.tool_calls import file_read, name_of, shortened
from lcm_tui.core.messages import content_text
from lcm_tui.core.strings import compact_number
from lcm_tui.core.tokens import block_tokens
from lcm_tui.store.ledger import END

_FEWEST_TOKENS = 3000
_LARGE_PASTE = 3 * _FEWEST_TOKENS
_FEWEST_CALLS = 10
_LEAST_VOLUME = 150_000
_LEAST_SHARE = 0.025
_ALWAYS_FROM = 1_000_000
"""These three are tokens times the calls for which they lay idle; the share is of all the session's prompts."""
_WEIGHT = 0.5
"""It was wanted once, so not all of its cost could have been saved."""
_REMEDIES = {
    "file": "Have the agent read only the part that it needs or leave the reading to a sub-agent, and compact when "
    "it moves on.",
    "result": "Have the agent narrow such output (head, grep, a quieter flag) or write it to a file.",
    "paste": "Put long text in a file and name the file, so that the agent can read the part that it needs.",
}


def dead_weight(history: History, costs: HoldingCosts, explained: Collection[int]) -> Iterator[Finding]:
    """`explained` are the messages that another finding already counts."""
    weighing = _Weighing(history, costs)
    for message in history.messages:
        is_large = message.origin != "agent" and message.most_tokens >= _FEWEST_TOKENS
        if is_large and message.position not in explained and weighing.may_be_heavy(message, message.step):
            yield from filter(None, weighing.results(message) if message.uses_tools else [weighing.text(message)])


class _Weighing:
    def __init__(self, history: History, costs: HoldingCosts) -> None:
        self._history = history
        self._costs = costs
        self._least = min(_ALWAYS_FROM, max(_LEAST_VOLUME, costs.volume * _LEAST_SHARE))

    def may_be_heavy(self, message: MessageInfo, idle_from: int) -> bool:
        idle = self._costs.calls_between(idle_from, self._costs.last_step(message))
        return idle >= _FEWEST_CALLS and message.most_tokens * idle >= self._least

    def _is_heavy(self, message: MessageInfo, estimate: int, idle_from: int) -> bool:
        if estimate < _FEWEST_TOKENS:
            return False
        idle = self._costs.calls_between(idle_from, self._costs.last_step(message))
        tokens = self._costs.tokens(message, estimate)
        return idle >= _FEWEST_CALLS and tokens >= _FEWEST_TOKENS and tokens * idle >= self._least

    def results(self, message: MessageInfo) -> Iterator[Finding | None]:
        for use in self._by_result[message.position]:
            call, result = self._history.block(use.call), self._history.block(use.result or use.call)
            is_file = file_read(call) is not None
            cause, what = ("file", SUBJECT) if is_file else ("result", f"The output of {SUBJECT}")
            used = self._last_use(use.files, message) if is_file else message.step
            if self.may_be_heavy(message, used) and self._is_heavy(message, tokens := block_tokens(result), used):
                yield self._finding(message, tokens, cause, what, name_of(call), content_text([result]), used)

    @cached_property
    def _by_result(self) -> dict[int, list[ToolUse]]:
        found = defaultdict(list)
        for use in self._history.tool_uses:
            if use.result:
                found[use.result[0]].append(use)
        return found

    @cached_property
    def _steps_by_file(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for use in self._history.tool_uses:
            for name in use.files:
                found[name].append(self._history.message(use.call[0]).step)
        return found

    def text(self, message: MessageInfo) -> Finding | None:
        prose, tokens = self._history.read(message.position).prose, self._history.tokens(message.position)
        if message.origin == "human":
            what = f"Your message #{message.position}"
            return (
                self._finding(message, tokens, "paste", what, "", prose, message.step)
                if tokens >= _LARGE_PASTE
                else None
            )
        if prose.startswith(("$ ", "<bash-stdout>")):
            command = f"`{shortened(prose[2:].partition(chr(10))[0])}`" if prose.startswith("$") else "command"
            what = f"The output of your {SUBJECT}"
            return self._finding(message, tokens, "result", what, command, prose, message.step)
        return None

    def _last_use(self, files: list[str], message: MessageInfo) -> int:
        """The step at which the agent last read or changed one of the files, while this message was in the prompt."""
        end = self._costs.last_step(message)
        return max([message.step, *(step for name in files for step in self._steps_by_file[name] if step < end)])

    def _finding(
        self, message: MessageInfo, estimate: int, cause: str, what: str, subject: str, text: str, used: int
    ) -> Finding | None:
        if not self._is_heavy(message, estimate, used):
            return None
        costs = self._costs
        tokens, end = costs.tokens(message, estimate), costs.last_step(message)
        held, idle = costs.held(tokens, message.step, end), costs.calls_between(used, end)
        if held.harm < costs.worth * _LEAST_SHARE and tokens * idle < _ALWAYS_FROM:
            return None  # Many tokens, but so well cached that they hardly show in the cost.
        since = f", {idle:,} of them after the agent last touched it" if idle < held.calls else ""
        wording = f"{what} took {compact_number(tokens)} tokens in each of {held.calls:,} calls{since}."
        evidence = (
            Evidence(f"It came in message #{message.position}", shortened(text, 140), message.position),
            Evidence(
                f"It left the prompt after #{self._history.position_at(end)}"
                if end < END
                else "It never left the prompt"
            ),
            Evidence(f"That is {tokens * held.calls / costs.volume:.0%} of all that the session sent"),
        )
        harm = held.harm * idle / held.calls * _WEIGHT
        place = (message.step, message.position)
        return Finding(
            "dead_weight", cause, *place, tokens, held.cost, harm, wording, subject, evidence, _REMEDIES[cause]
        )
