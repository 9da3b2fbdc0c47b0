"""One session as it was recorded, beside replays of it under several strategies and windows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

from msgspec import structs

from lcm_tui.analysis import carry, prices
from lcm_tui.analysis.carry import Miss, Need
from lcm_tui.analysis.costs import Tally, Tariff, spending
from lcm_tui.analysis.diff import diff
from lcm_tui.core.errors import Busy, Interrupted
from lcm_tui.core.events import Call, Entry, Event
from lcm_tui.core.messages import Usage
from lcm_tui.core.parallel import cores, processes
from lcm_tui.core.settings import OFFLINE, SettingChanges
from lcm_tui.core.strings import to_bytes
from lcm_tui.core.summaries import OPAQUE, Summary
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.compaction.strategies import STRATEGIES, strategy_named
from lcm_tui.engine.prompt.presence import Prompt
from lcm_tui.engine.prompt.view import View, stand_in_for, view_at
from lcm_tui.engine.replay import Replay, overhead_note
from lcm_tui.engine.session import Session
from lcm_tui.engine.steering import undone_steps
from lcm_tui.engine.summarize.escalation import summarizer_for
from lcm_tui.engine.summarize.protocol import Brief, Summarizer, Written
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.store.processes import driving
from lcm_tui.text.typed import sentences_of

if TYPE_CHECKING:
    from multiprocessing.synchronize import Event as Flag

RECORDED = "recorded"
"""Stands for a strategy in the row of the session itself."""
_MOSTLY_CACHED = 0.8
_SHORTEST_COUNTED = 12
"""Bytes. Any prompt has an "ok" somewhere."""

Tick = Callable[[int], None]


@dataclass(frozen=True, slots=True)
class Run:
    strategy: str
    window: int
    session: str
    """The replay, which stays in the store; or the session itself."""
    carry: float | None
    """From 0 to 1; None if no tool call needed an old name. Show `carry.CAVEAT` with it."""
    names_needed: int
    missed: tuple[Miss, ...]
    words_kept: int
    """How many of the sentences that the person typed the last prompt holds word for word."""
    words: int
    instructions_kept: int
    """The same of those that read as rules."""
    instructions: int
    mean_tokens: int
    peak_tokens: int
    compactions: int
    summarizer_tokens: int
    """What our summarizer read and wrote, estimated. The offline one costs nothing."""
    cacheable: float
    """The share of prompt tokens that were cached, or for a replay would have been."""
    cost: float | None
    """In US dollars; None if the model's price is unknown."""
    model: str
    curve: tuple[int, ...]
    """The prompt's tokens at each model call."""
    is_encrypted: bool = False
    """Whether a summary could not be read, so that more may have been kept than is counted."""
    note: str = ""
    """What a replay did about the client's system prompt and tools."""


class _Recorded(NamedTuple):
    """A call of the session itself, which a replay's call at the same place is made to resemble."""

    call: Call
    usage: Usage
    is_cold: bool
    """Whether it missed the cache for a reason that no strategy changes, such as a pause."""


class Yardstick(NamedTuple):
    """What depends on the messages alone, and so serves every row."""

    needs: list[Need]
    sentences: dict[str, bool]
    """Each that the person typed, and whether it is a rule."""
    model: str
    replies: dict[int, int]
    """The tokens of each, by position."""
    recorded: dict[int, _Recorded]
    """By the position of the reply."""
    tariff: Tariff

    @classmethod
    def of(cls, source: Ledger, last: int, model: str, tick: Tick) -> "Yardstick":
        typed = (sentence for _, text in source.typed(1, last) for sentence in sentences_of(text))
        counted = (one for one in typed if one.kind == "typed" and len(to_bytes(one.text)) >= _SHORTEST_COUNTED)
        named = (call.model for call in reversed(source.calls()) if call.model)
        recorded = dict(_recorded(source, model))
        model = model or next(named, source.layout(source.head()).settings.model)
        replies = {entry.position: entry.tokens for entry in source.entries(1, last) if entry.role == "assistant"}
        sentences = {one.text: one.is_rule for one in counted}
        return cls(carry.needs_of(source, last, tick), sentences, model, replies, recorded, Tariff.of(source))


def _recorded(source: Ledger, model: str) -> Iterator[tuple[int, _Recorded]]:
    """With a `model`, as if that had answered."""
    before: tuple[Event, Usage] | None = None
    for event, call in zip(source.call_events(), source.calls(), strict=False):
        if usage := call.usage:
            is_cold = before is not None and usage.cache_read < min(before[1].prompt, usage.prompt) * _MOSTLY_CACHED
            if before and before[0].layout_key != event.layout_key:  # Its own compaction may be why.
                is_cold = is_cold and not source.find_events(
                    "compaction", "microcompaction", first=before[0].step, last=event.step
                )
            before = event, usage
            if model:
                call, usage = structs.replace(call, model=model), structs.replace(usage, billed=0, tier="")
            yield event.position + 1, _Recorded(call, usage, is_cold)


def measure(ledger: Ledger, yardstick: Yardstick, tick: Tick, summarizer_tokens: int | None = None) -> Run:
    """Without `summarizer_tokens` it is the session itself, whose own usage and cost count where it has them."""
    view, is_replay = view_at(ledger), summarizer_tokens is not None
    carried = carry.measure(ledger, yardstick.needs, tick)
    if is_replay or not yardstick.recorded:
        priced = list(_calls(ledger, yardstick, tick))
    else:
        priced = [(usage, yardstick.tariff.charge(call).cost) for call in ledger.calls() if (usage := call.usage)]
    calls = [usage for usage, _ in priced]
    curve = tuple(call.prompt for call in calls)
    costs = [*(cost for _, cost in priced), _summarizer_cost(ledger)]
    kept = _held(view, yardstick.sentences)
    return Run(
        strategy=view.layout.settings.strategy if is_replay else RECORDED,
        window=ledger.event(1).data["window"] if is_replay else view.layout.settings.window,
        session=ledger.id,
        carry=carried.share,
        names_needed=carried.needed,
        missed=carried.misses,
        words_kept=len(kept),
        words=len(yardstick.sentences),
        instructions_kept=sum(yardstick.sentences[text] for text in kept),
        instructions=sum(yardstick.sentences.values()),
        mean_tokens=round(sum(curve) / max(1, len(curve))),
        peak_tokens=max(curve, default=0),
        compactions=len(
            {e.step for e in ledger.find_events("compaction") if e.data["trigger"] != "turn"} - undone_steps(ledger)
        ),
        summarizer_tokens=summarizer_tokens or 0,
        cacheable=sum(call.cache_read for call in calls) / max(1, sum(curve)),
        cost=prices.summed(costs),
        model=yardstick.model,
        curve=curve,
        is_encrypted=any(summary.method == OPAQUE for summary in view.summaries),
        note=overhead_note(ledger) if is_replay else "",
    )


def _held(view: View, sentences: Iterable[str]) -> set[str]:
    """One pass over the prompt, since a search for each of thousands of sentences would take longer than the replay."""
    if all(isinstance(item, Entry) and not stand_in_for(view.layout, item) for item in view.context):
        return set(sentences)
    prompt = to_bytes(Prompt(view).text)
    sought = {to_bytes(text): text for text in sentences}
    lengths: dict[bytes, set[int]] = defaultdict(set)
    for text in sought:
        lengths[text[:_SHORTEST_COUNTED]].add(len(text))
    starts = [at for at in range(len(prompt)) if prompt[at : at + _SHORTEST_COUNTED] in lengths]
    found = (prompt[at : at + length] for at in starts for length in lengths[prompt[at : at + _SHORTEST_COUNTED]])
    return {sought[text] for text in found if text in sought}


def _calls(ledger: Ledger, yardstick: Yardstick, tick: Tick) -> Iterator[tuple[Usage, float | None]]:
    """What each call would use and cost, if the provider cached what it shares with the one before.

    The session's own calls give the model, the tier, the output, and the places where the cache had expired.
    """
    previous: Event | None = None
    for event in ledger.call_events():
        own = yardstick.recorded.get(event.position + 1)
        if yardstick.recorded and not own:
            continue
        tokens, cached = event.meter.tokens, previous.meter.tokens if previous else 0
        if previous and previous.layout_key != event.layout_key:
            cached = _shared_prefix(ledger, previous, event) + event.meter.unseen
            tick(event.position)
        if own and (own.is_cold or not previous):
            cached = min(cached or tokens, own.usage.cache_read)
        cached, previous = min(cached, tokens), event
        if not own:
            output = round(yardstick.replies.get(event.position + 1, 0) * event.meter.scale)
            yield (usage := Usage(tokens, output, cached, tokens - cached)), prices.cost(yardstick.model, usage)
            continue
        written = tokens - cached if own.usage.cache_write else 0
        usage = Usage(tokens, own.usage.output, cached, written, written if own.usage.cache_write_1h else 0)
        rates = yardstick.tariff.price(
            own.call.model, own.usage if own.usage.billed else structs.replace(own.usage, prompt=tokens)
        )
        yield usage, 0.0 if own.usage.copied else rates.of(usage) if rates else None


def _shared_prefix(ledger: Ledger, before: Event, after: Event) -> int:
    """`retrieve` begins an epoch at each turn. What it changes lies ahead of the messages, which need not be read."""
    old, new = ledger.layout(before), ledger.layout(after)
    is_rolling = len(new.summaries) == 1 and ledger.summaries.get(new.summaries[0]).first == 1
    is_choice = new.settings.strategy == "retrieve" and (old.quotes, old.notes) != (new.quotes, new.notes)
    if not (is_rolling and is_choice and old.summaries == new.summaries):
        return diff(view_at(ledger, before.step), view_at(ledger, after.step)).cached_tokens
    same = takewhile(lambda pair: pair[0] == pair[1], zip(old.quotes, new.quotes, strict=False))
    base = new.fixed_tokens + ledger.summaries.get(new.summaries[0]).tokens + sum(quote.tokens for quote, _ in same)
    return round(base * after.meter.ratio)


def _summarizer_cost(ledger: Ledger) -> float | None:
    is_free = (layout := ledger.layout(ledger.head())).session_kind.is_replay and layout.settings.summarizer == OFFLINE
    summarizer = Tally() if is_free else spending(ledger).summarizer
    return None if summarizer.unpriced else summarizer.dollars


# One session as it was recorded, beside replays of it under several strategies and windows.

_WORTH_A_PROCESS = 5000
"""Messages, over all replays but one."""
_POLL_SECONDS = 0.1
ALL = (*STRATEGIES, RECORDED)
Progress = Callable[[str, int, int], None]
"""(what is being done, work done, work in all). It may raise Interrupted."""


def compare(
    source: Ledger,
    strategies: Sequence[str] = (),
    windows: Sequence[int] = (),
    progress: Progress | None = None,
    on_run: Callable[[Run], None] | None = None,
    *,
    may_spawn: bool = False,
    **changes: Unpack[SettingChanges],
) -> list[Run]:
    """By default every strategy at the session's window, and last the session itself.

    `on_run` gets each row as it is finished. If it `may_spawn`, other processes share the replays of a long session,
    beginning with the slowest.
    """
    head, names = source.head(), list(dict.fromkeys(strategies or ALL))
    replayed = [name for name in names if name != RECORDED]
    for name in replayed:
        strategy_named(name)
    for size in windows:
        replace(source.layout(head).settings, window=size)  # Refuses a bad one before any replay is stored.
    sized = [changes | {"window": size} for size in dict.fromkeys(windows)] or [changes]
    plan = [settings | {"strategy": name} for settings in sized for name in replayed]
    stages, each = 1 + 2 * len(plan) + (RECORDED in names), max(1, head.position)
    reached = 0

    def reporter(label: str, stage: int) -> Tick:
        def tick(done: int) -> None:
            nonlocal reached
            reached = max(reached, stage * each + min(done, each))
            if progress:
                progress(label, reached, stages * each)

        return tick

    runs: dict[str, Run] = {}

    def finish(ledger: Ledger, label: str, tokens: int | None = None) -> None:
        tick = reporter(f"Measuring {label}", min(2 * len(runs) + 2, stages - 1))
        run = runs[ledger.id] = measure(ledger, yardstick, tick, tokens)
        tick(each)
        if on_run:
            on_run(run)

    sessions = [Replay.start(source, **settings).session for settings in plan]
    slowest_last = sorted(sessions, key=lambda session: strategy_named(session.settings.strategy).acts_each_turn)
    is_large = head.position * (len(plan) - 1) >= _WORTH_A_PROCESS and not changes.get("summarizer")
    with _offered(source, slowest_last[:0:-1] if may_spawn and is_large else []) as jobs:
        yardstick = Yardstick.of(source, head.position, changes.get("model") or "", reporter("Reading the session", 0))
        if jobs and RECORDED in names:
            finish(source, "the session")
        waiting = list(slowest_last if jobs else sessions)
        while waiting:
            # Only this process measures, so it does that first, and leaves more of the replays to the others.
            done = (one for one in waiting if (job := jobs.get(one.id)) and job.done())
            waiting.remove(session := next(done, waiting[0]))
            tick = reporter(f"Replaying under {session.settings.strategy}", 2 * len(runs) + 1)
            finish(session.ledger, session.settings.strategy, _replayed(source, session, jobs.get(session.id), tick))
    if RECORDED in names and not jobs:
        finish(source, "the session")
    return [runs[id] for id in [*(session.id for session in sessions), source.id] if id in runs]


def _replayed(source: Ledger, session: Session, job: Future[int | None] | None, tick: Tick) -> int:
    """Here, unless the job in another process got to it first."""
    tokens = _replay_if_free(source, session, tick) if job else None
    if job and tokens is None:
        while wait([job], _POLL_SECONDS).not_done:
            tick(session.ledger.head().position)
        tokens = job.result()
    return _replay(source, session, tick) if tokens is None else tokens


@contextmanager
def _offered(source: Ledger, sessions: list[Session]) -> Iterator[dict[str, Future[int | None]]]:
    """Other processes take these replays in turn, unless this one has."""
    if not (count := min(len(sessions), cores() - 1)):
        yield {}
        return
    from multiprocessing import get_context

    stop = get_context("spawn").Event()
    with processes(count, partial(_Worker.start, stop)) as pool:
        try:
            yield {one.id: pool.submit(_Worker.replay, source.store.path, source.id, one.id) for one in sessions}
        finally:
            stop.set()


class _Worker:
    stop: "Flag"

    @classmethod
    def start(cls, stop: "Flag") -> None:
        cls.stop = stop

    @classmethod
    def replay(cls, path: Path, source: str, session: str) -> int | None:
        def tick(_: int) -> None:
            if cls.stop.is_set():
                raise Interrupted("The comparison was stopped.")

        with closing(Store(path, create=False)) as store:
            return _replay_if_free(catalog.find(store, source), Session.open(store, session), tick)


def _replay_if_free(source: Ledger, session: Session, tick: Tick) -> int | None:
    with suppress(Busy), driving(session.ledger):
        if not session.ledger.head().position:
            return _replay(source, session, tick)
    return None


def _replay(source: Ledger, session: Session, tick: Tick) -> int:
    """Returns what the summarizer read and wrote."""
    summarizer = _Counting(summarizer_for(session.settings))
    Replay(source, session, summarizer).run(lambda done, _: tick(done))
    return summarizer.tokens


class _Counting:
    def __init__(self, summarizer: Summarizer) -> None:
        self._summarizer = summarizer
        self.model = summarizer.model
        self.tokens = 0

    def write(self, brief: Brief) -> Written:
        written = self._summarizer.write(brief)
        read = sum(item.tokens if isinstance(item, Summary) else item.entry.tokens for item in brief.sources)
        self.tokens += round((read + text_tokens(written.text)) * brief.ratio)
        return written
