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
from lcm_tui.analysis.rerun.past_call import Behaviour, Changes, Edits, PastCall, PromptPart
from lcm_tui.analysis.rerun.request import TextRange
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
"""Provider tokens for each one that we estimate, unless a provider has counted more."""
_MARGIN = 1.1
_PREAMBLE = 1000
"""Tokens that a provider may add of its own, to explain tools."""
_MOST_CAUSES = 2
"""Texts that differ and of which each is enough, such as a rule and a summary's wording of it."""
_PICTURES = ("image", "image_url", "input_image")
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
    lead: str = ""
    """Where the tries pointed last, for a search that ends without a cause."""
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
        self._backend = call.backend
        counted = call.view.tokens / _estimate(call.request.body) if not call.inexact else 0
        self._ratio = max(_STRICTEST, counted * _MARGIN)
        self.host = api_host(self._backend.provider)
        roomy = max(_LEAST_REPLY, 4 * content_tokens(original.content if original else []))
        self._longest = min(roomy, call.longest_reply or roomy)
        """A client's own limit can be so high that the cap would allow no call at all."""
        self._cuts = {self._cut(self._edits)}
        self._spent = 0.0
        """With the most that a call may have cost, where the server did not say."""
        said = redact(content_text(original.content)) if original else ""
        about = call.view.position + 1, call.model, redact(self._behaviour.description)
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
            except LcmError as error:
                result.stopped, result.has_failed = str(error), not isinstance(error, _CapReached)
            finally:
                self._runner.run(self._backend.close())
        if result.calls and (result.replies or not result.has_failed):
            reruns.put(self._call.view.ledger, json.loads(redact(json.dumps(msgspec.to_builtins(result)))))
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
        known: list[TextRange] = []
        for _ in range(_MOST_CAUSES if result.recurs else 0):
            if not (suspects := self._suspects(known)):
                return
            # Each is tried alone first, since the one before it may have been a wrong turn.
            for spans in [*suspects, *([[*known, *suspects[0]]] if known else [])]:
                if self._confirmed(spans):
                    result.cause = self._causes(spans)
                    return
            known += suspects[0]

    def _suspects(self, known: Sequence[TextRange]) -> list[list[TextRange]]:
        """With `known` left out: the sentence that seems to be needed, if one does, and then its whole part."""
        call = self._call
        task = call.view.ledger.newest_human(call.view.position)
        # Without the person's request nearly anything stops, so that is the last to be left out.
        parts = sorted(call.parts, key=lambda part: task is None or part.position != task.position)
        starts = [part.position is None or part.source == "your message" for part in parts]

        def note(suspected: range) -> None:
            self.result.lead = _stretch([parts[index] for index in suspected])

        if (found := self._locate([part.spans for part in parts], known, starts, note)) is None:
            return []
        later = [span for part in parts[found + 1 :] for span in part.spans]
        sentences, whole = call.sentences(parts[found]), list(parts[found].spans)
        if len(sentences) < 2:
            return [call.copies(whole)]
        sentence = self._locate([[span] for span in sentences], [*known, *later], [False] * len(sentences))
        return [whole] if sentence is None else [call.copies([sentences[sentence]]), whole]

    def _locate(
        self,
        groups: Sequence[Sequence[TextRange]],
        gone: Sequence[TextRange],
        starts: Sequence[bool],
        lead: ablation.Lead | None = None,
    ) -> int | None:
        def comes_with(kept: int) -> bool:
            spans = [*gone, *(span for group in groups[kept:] for span in group)]
            return self._behaviour.is_in(self._ask(Edits.without(spans)).content)

        return ablation.locate(starts, self.result.before, comes_with, lead) if groups else None

    def _confirmed(self, spans: Sequence[TextRange]) -> bool:
        result, edits = self.result, Edits.without(spans)
        result.after, result.replies = Rate(), [each for each in result.replies if not each.is_changed]
        return ablation.confirm(lambda is_changed: self._sample(edits if is_changed else None))

    def _causes(self, spans: Sequence[TextRange]) -> list[Cause]:
        texts: dict[PromptPart, list[str]] = {}
        for span in Edits.without(spans).spans:
            texts.setdefault(self._call.part_at(span), []).append(self._call.request.text(span))
        joined = {part: "\n".join(dict.fromkeys(each)) for part, each in texts.items()}
        return [Cause(self._call.origin_of(part, text), part.source, redact(text)) for part, text in joined.items()]

    def _sample(self, edits: Edits | None) -> bool:
        reply, result = self._ask(edits or Edits()), self.result
        (result.after if edits else result.before).add(matched := self._behaviour.is_in(reply.content))
        is_cut = reply.stop_reason in ("max_tokens", "max_output_tokens")
        result.replies.append(Sample(bool(edits), matched, redact(content_text(reply.content)), is_cut))
        return matched

    def _body(self, edits: Edits) -> Body:
        cached_at = [cut for cut in self._cuts if cut <= self._cut(edits)] if self._backend.marks_cache else None
        return self._call.request.changed(edits.spans, edits.added, edits.tools_out, cached_at)

    def _cut(self, edits: Edits) -> int:
        """The first item that differs, before which the provider's cache can serve."""
        request = self._call.request
        return min((request.item_of(span.slot) for span in edits.spans), default=len(request.items))

    def _ask(self, edits: Edits) -> Reply:
        attempt = 0
        self._cuts.add(self._cut(edits))
        while True:
            body, attempt = self._body(edits), attempt + 1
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
                self._ratio = max(self._ratio, _MARGIN * (reply.usage.prompt - _PREAMBLE) / _estimate(body))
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
        prompt = round(_estimate(body) * self._ratio) + _PREAMBLE
        usages = [Usage(prompt, self._longest), Usage(prompt, self._longest, 0, prompt)]
        return max(prices.cost(self._call.model, usage) or 0.0 for usage in usages)


def _stretch(parts: Sequence[PromptPart]) -> str:
    names = [f"#{part.position}" if part.position else part.source for part in [*parts[:1], *parts[-1:]]]
    return " to ".join(dict.fromkeys(names))


def _estimate(value: object) -> int:
    """Of all that a body holds, except that a picture has a size of its own."""
    if isinstance(value, dict):
        return IMAGE if value.get("type") in _PICTURES else 4 + sum(map(_estimate, [*value, *value.values()]))
    return sum(map(_estimate, value)) if isinstance(value, list) else _text_tokens(str(value))


_text_tokens = lru_cache(maxsize=8192)(text_tokens)


def earlier_results(ledger: Ledger) -> list[Result]:
    """Oldest first."""
    return msgspec.convert(reruns.of(ledger), list[Result])
