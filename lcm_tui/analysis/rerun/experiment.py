"""Sends a past call again, within a cap on dollars and calls. A reply is only read: no tool is ever run."""

import asyncio
import json
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from lcm_tui.analysis import prices
from lcm_tui.analysis.rerun import ablation
from lcm_tui.analysis.rerun.ablation import Rate
from lcm_tui.analysis.rerun.past_call import Behaviour, Changes, Edits, Part, PastCall
from lcm_tui.analysis.rerun.request import Span
from lcm_tui.core.errors import BadInput, Interrupted, LcmError
from lcm_tui.core.messages import Usage, content_text
from lcm_tui.core.progress import Progress
from lcm_tui.core.requests import Body
from lcm_tui.core.tokens import IMAGE, content_tokens, text_tokens
from lcm_tui.llm.credentials import api_host, redact
from lcm_tui.llm.replies import ModelError, Rejected, Reply, StaleThinking, StreamBroke, Transient, wait_after
from lcm_tui.store import reruns
from lcm_tui.store.ledger import Ledger

MAX_COST = 2.0
MAX_CALLS = 150
_LEAST_REPLY = 4096
_STRICTEST = 1.7
"""Provider tokens for each one that we estimate, until the provider has counted this prompt."""
_MARGIN = 1.1
_ATTEMPTS = 3
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Sample:
    is_changed: bool
    matched: bool
    text: str
    is_cut: bool = False
    """Whether it reached the limit on a reply's length."""


@dataclass(frozen=True)
class Cause:
    message: int | None
    source: str
    text: str


@dataclass
class Result:
    """It is filled in as the calls are made, so it holds what was learned if they are stopped."""

    position: int
    """Of the reply that the call gave."""
    model: str
    behaviour: str
    changes: Changes
    is_search: bool
    original: str
    inexact: list[str]
    time: float
    calls: int = 0
    cost: float | None = 0.0
    before: Rate = field(default_factory=Rate)
    after: Rate = field(default_factory=Rate)
    replies: list[Sample] = field(default_factory=list)
    cause: list[Cause] = field(default_factory=list)
    recurs: bool = True
    stopped: str = ""
    """Why it ended early."""
    has_failed: bool = False


class _CapReached(LcmError):
    pass


class Experiment:
    """Making one checks everything and sends nothing. Show `host`, `most_calls` and `most_cost`, then `run`."""

    def __init__(
        self,
        call: PastCall,
        changes: Changes | None = None,
        *,
        match: str | None = None,
        samples: int = 1,
        find: bool = False,
        max_cost: float = MAX_COST,
        max_calls: int = MAX_CALLS,
    ) -> None:
        changes, original = changes or Changes(), call.original
        self._call, self._samples, self._max_cost = call, samples, max_cost
        self._behaviour = Behaviour(match, original)
        if find and changes:
            raise BadInput("--find makes its own changes; leave out --drop, --unfold, --add and --replace.")
        if find and not self._behaviour:
            raise BadInput("The original reply called no tool, so say what to look for with --match.")
        self._edits = call.edits(changes)
        self._backend, self._ratio = call.backend, 0.0
        self.host = api_host(self._backend.provider)
        roomy = max(_LEAST_REPLY, 4 * content_tokens(original.content if original else []))
        self._longest = min(roomy, call.longest_reply or roomy)
        """A client's own limit can be so high that the cap would allow no call at all."""
        self._cuts: set[int] = set()
        self._spent = 0.0
        """With the most that a call may have cost, where the server did not say."""
        said = content_text(original.content) if original else ""
        about = call.view.position + 1, call.model, self._behaviour.description
        self.result = Result(*about, changes, find, said, call.inexact, time.time())
        self.most_calls = min(max_calls, max_calls if find else samples * (2 if changes else 1))
        self._max_calls = max_calls
        one = max(self._worst(self._body(edits)) for edits in (Edits(), self._edits))
        self.most_cost = min(max_cost, one * self.most_calls) if prices.price(call.model) else None
        """None if the model has no price."""
        if one > max_cost:
            raise BadInput(f"One call may cost {prices.dollars(one)}, which is more than --max-cost allows.")
        self.result.cost = None if self.most_cost is None else 0.0

    def run(self, progress: Progress | None = None, interrupted: threading.Event | None = None) -> Result:
        """Stores the result beside the session, also if it is stopped or fails on the way."""
        self._progress, self._interrupted, result = progress, interrupted or threading.Event(), self.result
        with asyncio.Runner() as self._runner:
            try:
                self._search() if result.is_search else self._compare()
            except (KeyboardInterrupt, Interrupted):
                result.stopped = "You stopped it."
            except (_CapReached, ModelError) as error:
                result.stopped, result.has_failed = str(error), isinstance(error, ModelError)
            finally:
                self._runner.run(self._backend.close())
        if result.calls and (result.replies or not result.has_failed):
            reruns.put(self._call.view.ledger, msgspec.to_builtins(result))
        return result

    def _compare(self) -> None:
        for _ in range(self._samples):
            self._sample(None)
            if self.result.changes:
                self._sample(self._edits)

    def _search(self) -> None:
        call, result = self._call, self.result
        # Leaving text out ends the thinking after it, which would then be blamed on that text.
        call.request.has_thinking = False
        result.recurs = ablation.recurs(result.before, lambda: self._sample(None))
        if not result.recurs or not (part := self._guilty_part()):
            return
        sentences = call.sentences(part)
        found = self._locate([[span] for span in sentences]) if len(sentences) > 1 else None
        for spans in [part.spans] if found is None else [[sentences[found]], part.spans]:
            if self._confirmed(Edits(dict.fromkeys(spans, ""))):
                text = "\n".join(map(call.request.text, spans))
                result.cause = [Cause(call.origin_of(part, text), part.source, text)]
                return

    def _confirmed(self, edits: Edits) -> bool:
        result = self.result
        result.after, result.replies = Rate(), [each for each in result.replies if not each.is_changed]
        return ablation.confirm(lambda is_changed: self._sample(edits if is_changed else None))

    def _guilty_part(self) -> Part | None:
        """Without the person's request nearly anything stops, so that is tried only if nothing else explains it."""
        view = self._call.view
        task = view.ledger.newest_human(view.position)
        for is_task in (False, True):
            parts = [
                part for part in self._call.parts if (task is not None and part.position == task.position) == is_task
            ]
            starts = [part.position is None or part.source == "your message" for part in parts]
            if parts and (found := self._locate([part.spans for part in parts], starts)) is not None:
                return parts[found]
        return None

    def _locate(self, groups: Sequence[Sequence[Span]], starts: Sequence[bool] = ()) -> int | None:
        def still_comes(stretch: range) -> bool:
            spans = {span: "" for index in stretch for span in groups[index]}
            return self._behaviour.is_in(self._ask(Edits(spans)).content)

        return ablation.locate(starts or [False] * len(groups), self.result.before, still_comes)

    def _sample(self, edits: Edits | None) -> bool:
        reply, result = self._ask(edits or Edits()), self.result
        (result.after if edits else result.before).add(matched := self._behaviour.is_in(reply.content))
        is_cut = reply.stop_reason in ("max_tokens", "max_output_tokens")
        result.replies.append(Sample(bool(edits), matched, redact(content_text(reply.content)), is_cut))
        return matched

    def _body(self, edits: Edits) -> Body:
        request, cached_at = self._call.request, None
        if edits.spans and self._backend.marks_cache:
            cut = self._cut(edits)
            cached_at = {cut, *(earlier for earlier in self._cuts if earlier < cut)}
        return request.changed(edits.spans, edits.added, edits.tools_out, cached_at)

    def _cut(self, edits: Edits) -> int:
        """The first item that differs, before which the provider's cache can serve."""
        return min((self._call.request.item_of(span.slot) for span in edits.spans), default=-1)

    def _ask(self, edits: Edits) -> Reply:
        attempt = 0
        while True:
            body, attempt = self._body(edits), attempt + 1
            self._cuts.add(self._cut(edits))
            try:
                return self._paid_for(body)
            except Transient as error:
                if attempt == _ATTEMPTS:
                    raise
                self._interrupted.wait(min(wait_after(error, attempt), 60))
            except (StaleThinking, Rejected) as error:
                if attempt > 1 or not (isinstance(error, StaleThinking) or "encrypted" in error.said):
                    raise
                self._call.request.has_thinking = False
                self.result.inexact = [*self.result.inexact, "the server refused the earlier thinking"]

    def _paid_for(self, body: Body) -> Reply:
        result, worst = self.result, self._worst(body)
        if result.calls >= self._max_calls:
            raise _CapReached(f"It reached the limit of {self._max_calls:,} calls; raise --max-calls to go on.")
        if self._spent + worst > self._max_cost:
            limit = prices.dollars(self._max_cost)
            raise _CapReached(f"Another call might have passed {limit}; raise --max-cost to go on.")
        result.calls, cost = result.calls + 1, worst
        try:
            reply = self._runner.run(self._unless_interrupted(body))
            if reply.usage.prompt:
                self._ratio = max(self._ratio, reply.usage.prompt / _estimate(body))
                cost = prices.cost(result.model, reply.usage) or 0.0
            return reply
        except ModelError as error:
            cost = worst if isinstance(error, StreamBroke) or "timed out" in str(error) else 0.0
            raise
        finally:
            self._spent += cost
            result.cost = None if result.cost is None else self._spent
            if self._progress:
                self._progress(result.calls, self.most_calls)

    async def _unless_interrupted(self, body: Body) -> Reply:
        sending = asyncio.ensure_future(self._backend.resend(body, self._longest))
        try:
            while not (await asyncio.wait([sending], timeout=_POLL_SECONDS))[0]:
                if self._interrupted.is_set():
                    raise Interrupted("Stopped.")
            return sending.result()
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    def _worst(self, body: Body) -> float:
        """If nothing is cached, all is written to the cache, and the reply is as long as it may be."""
        prompt = round(_estimate(body) * (self._ratio * _MARGIN or _STRICTEST))
        for_an_hour = prompt if '"ttl": "1h"' in json.dumps(body) else 0
        usages = [Usage(prompt, self._longest), Usage(prompt, self._longest, 0, prompt, for_an_hour)]
        return max(prices.cost(self._call.model, usage) or 0.0 for usage in usages)


def _estimate(value: object) -> int:
    """Of all that a body holds, except that a picture has a size of its own."""
    if isinstance(value, dict):
        return IMAGE if "image" in str(value.get("type")) else 4 + sum(map(_estimate, value.values()))
    return sum(map(_estimate, value)) if isinstance(value, list) else _text_tokens(str(value))


_text_tokens = lru_cache(maxsize=8192)(text_tokens)


def earlier_results(ledger: Ledger) -> list[Result]:
    """Oldest first."""
    return msgspec.convert(reruns.of(ledger), list[Result])
