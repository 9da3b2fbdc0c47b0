"""Findings as a person reads them: those of one kind and cause folded into one line."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from lcm_tui.analysis.costs import Charge, Tally
from lcm_tui.analysis.findings.finding import SUBJECT, Finding, Kind
from lcm_tui.analysis.prices import dollars
from lcm_tui.core.strings import compact_number, counted, duration
from lcm_tui.present.document import (
    Advice,
    Block,
    Card,
    Figure,
    Figures,
    Link,
    Moment,
    More,
    Paragraph,
    Quotation,
    Quoted,
    Section,
    Styled,
    Text,
    Tone,
    aside,
    joined,
    plain,
)

SHOWN = 5
_MOST_OCCURRENCES = 20
CLEAN = "No cache miss, re-read, lost instruction or dead weight was found."
_CLEAN_BUT_UNCOUNTED = (
    "No re-read, lost instruction or dead weight was found. Without token counts, cache misses cannot be seen."
)
TITLES: dict[Kind, str] = {
    "cache_miss": "Cache miss",
    "reread": "Read again",
    "lost_words": "Possibly lost",
    "done_twice": "Done twice",
    "dead_weight": "Dead weight",
}
_TONES: dict[Kind, Tone] = {"cache_miss": "warn", "reread": "accent", "dead_weight": "accent"}
"""Those that are about money. The others are about the person's words, and have no price."""
_MISSES = {
    "idle": " after pauses in which the cache expired",
    "model": " after a change of model",
    "tools": " after the tools changed",
    "system": " after the system prompt changed",
    "compaction": " after compactions",
    "clearing": " after old results were cleared",
    "edit": " after earlier messages changed",
    "new_turn": " just after you wrote; the cause is unknown",
    "steering": " after a pin, an undo or a setting",
}
_BETWEEN_MESSAGES = ("lost", "compaction", "clearing", "edit", "steering", "tools", "system")


class FoundIn(NamedTuple):
    """The session that a finding is in."""

    session: str = ""
    title: Text = ""
    """Only where a report has several."""


Whereabouts = Callable[[Finding], FoundIn]


class Headline(NamedTuple):
    findings: Sequence[Finding]
    """Worst first."""

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def kind(self) -> Kind:
        return self.lead.kind

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def tokens(self) -> int:
        return sum(finding.tokens for finding in self.findings)

    @property
    def cost(self) -> float | None:
        """Of those that have one."""
        costs = [finding.cost for finding in self.findings if finding.cost is not None]
        return sum(costs) if costs else None

    @property
    def remedy(self) -> str:
        return self.lead.remedy

    @property
    def sentence(self) -> Text:
        lead, count, tokens = self.lead, len(self.findings), compact_number(self.tokens)
        if count == 1:
            return sentence(lead)
        if lead.kind == "cache_miss":
            return f"{count:,} calls paid again for {tokens} tokens{_MISSES.get(lead.cause, '; the cause is unknown')}."
        if lead.kind == "reread":
            subjects = list(dict.fromkeys(finding.subject for finding in self.findings))
            named = joined(map(_subject, subjects[:2]), ", ")
            more = f" and {len(subjects) - 2:,} more" if len(subjects) > 2 else ""
            return [f"After compacting, the agent fetched {tokens} tokens again, unchanged: ", named, more, "."]
        if count == 2:
            return [sentence(lead), " ", sentence(self.findings[1])]
        others = f" took {compact_number(self.tokens - lead.tokens)}" if lead.kind in _TONES else ""
        return [sentence(lead), f" {count - 1:,} more like it{others}."]

    @property
    def price(self) -> str:
        return price_of(self.cost, self.tokens, self.kind)


def headlines(findings: Iterable[Finding]) -> list[Headline]:
    """Worst first. A person is shown the first `SHOWN`."""
    groups: dict[tuple[Kind, str], list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: -finding.harm):
        groups[finding.kind, finding.cause].append(finding)
    return [Headline(group) for group in sorted(groups.values(), key=lambda group: -sum(f.harm for f in group))]


def section(findings: Iterable[Finding], calls: Iterable[Charge], home: Whereabouts = lambda _: FoundIn()) -> Section:
    """A card for each headline."""
    cards = [card(headline, home) for headline in headlines(findings)]
    more = [More(counted(len(cards) - SHOWN, "smaller finding"), cards[SHOWN:])] if cards[SHOWN:] else []
    return Section("Findings", [*cards[:SHOWN], *more] or [Paragraph(Styled(nothing_found(calls), "good"))])


def card(headline: Headline, home: Whereabouts = lambda _: FoundIn()) -> Card:
    lead, others = headline.lead, headline.findings[1:]
    moment = moment_of(lead, home(lead).session)
    evidence = list(_evidence(lead, moment.session))
    is_about_words = lead.kind not in _TONES
    blocks: list[Block] = [Paragraph(headline.sentence)]
    if others and lead.kind == "cache_miss":
        blocks.append(aside(["The worst: ", sentence(lead)]))
    if home(lead).title:
        blocks.append(aside(["In ", Link(["“", home(lead).title, "”"], moment)]))
    blocks += [*evidence * is_about_words, Advice(headline.remedy)]
    details: list[Block] = [*evidence * (not is_about_words)]
    details += [_occurrence(each, home(each)) for each in others[:_MOST_OCCURRENCES]]
    if unlisted := len(others[_MOST_OCCURRENCES:]):
        details.append(aside(f"And {unlisted:,} more."))
    sessions = len({home(each).session for each in headline.findings})
    badge = plain(joined([headline.price, f"in {sessions:,} sessions" * (sessions > 1)]))
    return Card(headline.title, blocks, _TONES.get(lead.kind, "bad"), badge, moment, details)


def sentence(finding: Finding) -> Text:
    first, *rest = finding.wording.split(SUBJECT)
    return [first, *([_subject(finding.subject), part] for part in rest)]


def _subject(subject: str) -> Text:
    is_code = len(subject) > 2 and subject[0] == subject[-1] == "`"
    return Styled(Quoted(subject[1:-1]), "code") if is_code else Quoted(subject, 300)


def moment_of(finding: Finding, session: str = "") -> Moment:
    find = "" if finding.kind in _TONES else finding.subject
    return Moment(session, finding.position, finding.step, find, finding.cause in _BETWEEN_MESSAGES)


def _evidence(finding: Finding, session: str) -> Iterator[Quotation]:
    for each in finding.evidence:
        quoted = Quoted(each.quote) if each.quote and each.quote != finding.subject else None
        yield Quotation(each.label, quoted, Moment(session, each.position, find=each.quote) if each.position else None)


def _occurrence(finding: Finding, home: FoundIn) -> Paragraph:
    facts = joined([price_of(finding.cost, finding.tokens, finding.kind), home.title])
    return Paragraph([sentence(finding), " ", Styled(facts, "dim")], moment_of(finding, home.session))


def price_of(cost: float | None, tokens: int, kind: Kind) -> str:
    """Dollars where they are known; lost words have no price."""
    if kind not in _TONES:
        return ""
    return f"{compact_number(tokens)} tokens" if cost is None else dollars(cost)


def nothing_found(calls: Iterable[Charge]) -> str:
    return CLEAN if any(call.usage and call.step for call in calls) else _CLEAN_BUT_UNCOUNTED


def uncounted(own: int, paid: int) -> list[str]:
    """Why the calls' numbers go higher than their count, as in a fork."""
    if not 0 < paid < own:
        return []
    return [f"Only {paid:,} of its {own:,} calls count; the rest are copies from another session, or have no usage."]


def overview(active: float, own_calls: int, total: Tally, compactions: int) -> Iterator[Block]:
    """What heads the findings. The calls are those that were paid for, or all if the session reports no usage."""
    calls, caveats = total.calls or own_calls, total.caveats
    if total.dollars or (total.calls and not caveats):
        cost = Figure(dollars(total.dollars), "or more" * bool(caveats), "at API prices")
    else:
        cost = Figure("cost", "unknown", "" if total.calls else "the log has no token counts")
    sent = f"{compact_number(total.prompt)} tokens sent, {total.cached_share:.0%} cached" if total.prompt else ""
    yield Figures(
        [
            *([Figure(duration(active), "of work")] if active >= 1 else []),
            Figure(f"{calls:,}", "call" if calls == 1 else "calls", sent),
            cost,
            Figure(f"{compactions:,}", "compaction" if compactions == 1 else "compactions"),
        ]
    )
    if caveats:
        yield aside(f"{'The true cost is higher' if total.dollars else 'The cost is unknown'}: {'; '.join(caveats)}.")
