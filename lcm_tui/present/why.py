"""An explanation, a list of corrections and what recurs, as a person reads them and as JSON. Evidence comes first."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypedDict

from lcm_tui.analysis.report.report import Report
from lcm_tui.analysis.why.evidence import Told, Verdict, convincing
from lcm_tui.analysis.why.explanation import Explanation
from lcm_tui.analysis.why.fixes import Fix
from lcm_tui.analysis.why.recurring import FixOutcome, Occasion, Patterns, Recurrence
from lcm_tui.core.strings import counted
from lcm_tui.present.document import (
    Advice,
    Block,
    Card,
    Document,
    Listing,
    Moment,
    More,
    Paragraph,
    Quotation,
    Quoted,
    Section,
    Styled,
    Text,
    aside,
)
from lcm_tui.present.privacy import Privacy

TITLES: dict[Verdict, str] = {
    "in_prompt": "It had been told",
    "compacted": "Lost in compaction",
    "earlier_session": "Said only in an earlier session",
    "not_found": "No earlier instruction found",
}
_VERDICTS: dict[Verdict, str] = {
    "in_prompt": "The model could see this when it acted, so memory was not the fault.",
    "compacted": "You had said it, and a compaction had removed it before the model acted.",
    "earlier_session": "You had said it in another session, which the model could not see.",
    "not_found": "Nothing that was searched clearly speaks of it.",
}
_SOURCES = {
    "message": "your messages",
    "memory_file": "memory files",
    "file_on_disk": "the memory file as it is today",
    "skill": "loaded skills",
    "hook": "hooks' output",
    "system": "the system prompt",
}
_RECURRING = {
    "repeated": "You keep asking",
    "broken": "A rule is broken again and again",
    "refused": "You keep refusing",
}
_SHOWN_TOLD, _SHOWN_OCCASIONS, _SHOWN_IN_REPORT, _MOST_LISTED = 3, 3, 3, 100
_CLOSE = 0.75
"""The strength below which a match that does not convince is not even worth reading."""
_LIKELY = "These are found by wording and by what happened around them, so some will be wrong."


def document(found: Explanation) -> Document:
    asked: list[Block] = []
    if found.text and found.subject.kind == "given":
        asked.append(Quotation("About", Quoted(found.text, 300)))
    elif found.text:
        is_own = found.message > found.action
        label = f"You wrote in #{found.message}" if is_own else "You then wrote"
        asked.append(Quotation(label, Quoted(found.text, 300), Moment("", found.message) if is_own else None))
    told = _shown(found)
    evidence = [block for each in told for block in _evidence(found, each)]
    evidence += [_quotation(found, each, "Against it: ") for each in found.contrary]
    heading = "What it had been told" if found.decisive else "The closest that it had been told"
    verdict = [Paragraph([Styled(f"{TITLES[found.verdict]}. ", "bold"), _VERDICTS[found.verdict]]), *_limits(found)]
    sections = [Section(heading, evidence)] * bool(evidence) + [Section("Verdict", [*verdict, *_advice(found)])]
    return Document(f"Why it did that, at #{found.action}", [_action(found), *asked, *sections])


def _shown(found: Explanation) -> list[Told]:
    """Beside evidence that convinces, weaker matches would only distract."""
    told = [each for each in convincing(found.told) if each not in found.contrary]
    told = told or [each for each in found.told if each.strength >= _CLOSE]
    return sorted(told, key=lambda each: each != found.decisive)[:_SHOWN_TOLD]


def _action(found: Explanation, session: str = "") -> Quotation:
    return Quotation(f"The agent, in #{found.action}", Quoted(found.deed.text), Moment(session, found.action))


def _evidence(found: Explanation, told: Told, session: str = "") -> Iterator[Block]:
    yield _quotation(found, told, "", session)
    presence, prompt = told.presence, Moment(session, found.action, found.deed.step - 1)
    if presence.state == "reworded":
        label = "By then a summary stood in its place, and said"
        yield Quotation(label, Quoted(presence.detail, 300), replace(prompt, find=presence.detail))
    elif presence.dropped_at and presence.state == "unknown":
        yield Quotation(
            f"It was compacted after #{presence.dropped_at}, into a summary that is encrypted", None, prompt
        )
    elif presence.dropped_at:
        label = f"The summary made after #{presence.dropped_at} "
        closest = Quoted(presence.detail, 300) if presence.detail else None
        yield Quotation(label + ("comes no closer than" if closest else "has nothing of it"), closest, prompt)


def _quotation(found: Explanation, told: Told, lead: str, session: str = "") -> Quotation:
    said, is_there = told.statement, told.presence.state == "verbatim"
    where: Text
    if said.source == "earlier_session":
        where = f"You, in another session on {_day(said.time)}"
    elif said.source == "message":
        where = f"You, in #{said.message}, {counted(found.action - said.message, 'message')} before"
    elif said.source == "system":
        where = "The system prompt"
    else:
        noun = {"memory_file": "", "skill": "The skill ", "hook": "The hook "}[said.source]
        state = "" if said.message or told.presence.is_there else ", which has changed since"
        where = [noun, Quoted(said.name, 80, said.source.replace("_", " ")), state]
    is_logged = said.message or said.source == "system" or "file_on_disk" not in found.searched
    step = found.deed.step - 1 if is_there else 0
    moment = Moment(said.session or session, said.message or found.action, step, said.text) if is_logged else None
    return Quotation([lead, where, ", in the prompt" * is_there], Quoted(said.text, 300), moment)


def _limits(found: Explanation) -> Iterator[Block]:
    if found.verdict == "not_found":
        searched = [words for source, words in _SOURCES.items() if source in found.searched]
        searched.append(f"{counted(found.earlier_sessions, 'earlier session')} of this project")
        yield aside(f"Searched: {', '.join(searched)}.")
    if found.lacks and found.verdict != "in_prompt":
        yield aside(f"It may also have been in {found.lacks}.")


def _advice(found: Explanation) -> Iterator[Block]:
    fix, decisive = found.fix, found.decisive
    if found.verdict == "in_prompt":
        reword = "Say it in other words, or with an example"
        if decisive and decisive.statement.is_rule:
            reword = "Reword it, with the reason and what to do instead"
        elif found.subject.kind == "unfixed":
            reword = "Give it a test or a command by which it can check its own work"
        yield Advice([reword, ", or make the client ask first:" if fix else "."])
    elif found.verdict == "compacted" and decisive:
        pin = f"#{decisive.statement.message}"
        yield Advice(
            f"Pin {pin}, or let `lcm-tui install` keep your words through every compaction. Or keep it for good:"
        )
    elif found.verdict == "earlier_session":
        yield Advice("Put it where every session sees it:")
    else:
        yield Advice(f"If it should always hold, keep it{':' if fix else ' in the memory file.'}")
    if fix:
        yield _listing(fix)


def _listing(fix: Fix) -> Listing:
    return Listing([fix.file, f", under {'.'.join(fix.keys)}" * bool(fix.keys), "\n+ ", Quoted(fix.line, 0)])


def _day(time: float) -> str:
    try:
        return f"{(at := datetime.fromtimestamp(time)).day} {at:%b %Y}"
    except (OverflowError, OSError, ValueError):  # A log can hold any number as a time.
        return "an unknown day"


def card(found: Explanation, session: str = "") -> Card:
    """`session` is needed where the list is of several."""
    moment = Moment(session, found.message)
    blocks: list[Block] = [Paragraph(["“", Quoted(found.text), "”"], moment), _action(found, session)]
    if found.decisive:
        blocks += [*_evidence(found, found.decisive, session), *_advice(found)]
    details = [aside(f"Taken for a correction because {', '.join(found.signs)}.")] * bool(found.signs)
    return Card(TITLES[found.verdict], blocks, "bad" if found.decisive else "dim", f"#{found.message}", moment, details)


def section(
    corrections: Sequence[Explanation],
    shown: int = _MOST_LISTED,
    *,
    names_sessions: bool = False,
    folded: Container[tuple[str, int]] = (),
) -> Section:
    """Broken rules come first, then what else can be explained, and among each the newest."""
    if not corrections:
        return Section("Likely corrections", [Paragraph(Styled("None were found.", "good"))])
    ranked = sorted(corrections, key=lambda each: (_rank(each), -each.time, -each.message))
    ranked.sort(key=lambda each: (each.session, each.message) in folded)
    shown = min(shown, sum((each.session, each.message) not in folded for each in ranked))
    cards = [card(each, each.session * names_sessions) for each in ranked[:_MOST_LISTED]]
    counts = Counter(each.verdict for each in corrections)
    tally = " · ".join(f"{title}: {counts[verdict]:,}" for verdict, title in TITLES.items() if counts[verdict])
    more = [More(f"{len(ranked) - shown:,} more", cards[shown:])] * (len(ranked) > shown)
    return Section("Likely corrections", [aside(f"{tally}. {_LIKELY}"), *cards[:shown], *more])


def _rank(found: Explanation) -> int:
    return 2 if not found.decisive else int(found.verdict == "in_prompt" and not found.decisive.statement.is_rule)


def report_blocks(report: Report) -> Iterator[Block]:
    yield from _recurring(report.patterns, _SHOWN_IN_REPORT)
    if report.patterns.corrections:
        broken = (each for each in report.patterns.recurring if each.kind == "broken")
        quoted = {(at.session, at.message) for each in broken for at in each.at}
        found = section(report.patterns.corrections, _SHOWN_IN_REPORT, names_sessions=True, folded=quoted)
        more = aside(
            "`lcm-tui corrections` lists them all, and also searches the sessions that are not in this report."
        )
        yield Section(found.title, [*found.blocks, *[more] * (len(report.sessions) > 1)])


def patterns_document(patterns: Patterns, sessions: int) -> Document:
    title = f"{counted(len(patterns.corrections), 'likely correction')} in {counted(sessions, 'session')}"
    return Document(title, [*_recurring(patterns, _MOST_LISTED), section(patterns.corrections, names_sessions=True)])


def _recurring(patterns: Patterns, shown: int) -> Iterator[Section]:
    cards = [*(_outcome(each) for each in patterns.outcomes if each.came_back), *map(recurrence, patterns.recurring)]
    blocks: list[Block] = [
        *cards[:shown],
        *[More(f"{len(cards) - shown:,} more", cards[shown:])] * (len(cards) > shown),
    ]
    blocks += [_outcome(each).blocks[0] for each in patterns.outcomes if each.sessions and not each.came_back]
    if blocks:
        yield Section("What recurs", blocks)


def recurrence(found: Recurrence) -> Card:
    sessions = counted(len({each.session for each in found.at}), "session")
    if found.kind == "repeated":
        opening: Text = Styled(Quoted(found.wish), "bold")
        advice = "`lcm-tui corrections --fix` adds it where every session sees it:"
        otherwise = "The memory file has a line on it by now. If you still have to ask, reword that line."
    else:
        is_rule = found.kind == "broken"
        opening = (
            ["“", Quoted(found.wish), "” was in the prompt each time."]
            if is_rule
            else Styled(Quoted(found.wish), "code")
        )
        advice = "`lcm-tui corrections --fix` makes the client ask first:"
        otherwise = (
            "Reword it, with the reason and what to do instead."
            if is_rule
            else "Say in the memory file when it is wanted."
        )
    remedy: list[Block] = [Advice(advice), _listing(found.fix)] if found.fix else [Advice(otherwise)]
    occasions = _occasions(found.at)
    blocks = [Paragraph(opening), *occasions[-_SHOWN_OCCASIONS:], *remedy]
    badge = f"{len(found.at):,} times in {sessions}"
    return Card(_RECURRING[found.kind], blocks, "bad", badge, occasions[-1].moment, occasions[:-_SHOWN_OCCASIONS])


def _outcome(found: FixOutcome) -> Card:
    what: Text = ["“", Quoted(found.line.removeprefix("- ")), f"”, added on {_day(found.applied.time)}"]
    if not found.came_back:
        return Card(
            "", [Paragraph([what, Styled(f", has not come up in {counted(found.sessions, 'session')} since.", "good")])]
        )
    occasions = _occasions(found.came_back)
    remedy = "Reword it, with the reason and what to do instead."
    if not found.line.startswith("- "):
        remedy = "If the client did not ask, widen the rule; if it is never wanted, deny it."
    advice = Advice(f"The fix is not enough. {remedy}")
    blocks: list[Block] = [Paragraph([what, ", did not end it."]), *occasions[-_SHOWN_OCCASIONS:], advice]
    return Card("It came back", blocks, "bad", counted(len(occasions), "time"), occasions[-1].moment)


def _occasions(at: Sequence[Occasion]) -> list[Quotation]:
    return [
        Quotation(f"{_day(each.time)}, #{each.message}", Quoted(each.text), Moment(each.session, each.message))
        for each in at[-_MOST_LISTED:]
    ]


class ToldJson(TypedDict):
    source: str
    session: str
    message: int | None
    text: str
    in_prompt: bool | None
    convincing: bool


class WhyJson(TypedDict):
    message: int
    action: int
    verdict: Verdict
    complete: bool
    told: list[ToldJson]


class OccasionJson(TypedDict):
    session: str
    message: int
    text: str


class CorrectionJson(OccasionJson):
    action: int
    verdict: Verdict
    told: list[ToldJson]


class RecurrenceJson(TypedDict):
    wish: str
    at: list[OccasionJson]


class FixOutcomeJson(TypedDict):
    line: str
    sessions: int
    came_back: list[OccasionJson]


class PatternsJson(TypedDict):
    corrections: list[CorrectionJson]
    repeated: list[RecurrenceJson]
    broken: list[RecurrenceJson]
    refused: list[RecurrenceJson]
    fixes: list[FixOutcomeJson]


def as_json(found: Explanation) -> WhyJson:
    told = _told(found, Privacy(has_text=True, is_masked=False))
    return {
        "message": found.message,
        "action": found.action,
        "verdict": found.verdict,
        "complete": not found.lacks,
        "told": told,
    }


def patterns_json(patterns: Patterns, privacy: Privacy) -> PatternsJson:
    def occasion(each: Occasion | Explanation) -> OccasionJson:
        return {"session": privacy.name(each.session), "message": each.message, "text": privacy.shown(each.text)}

    def recurring(kind: str) -> list[RecurrenceJson]:
        found = (each for each in patterns.recurring if each.kind == kind)
        return [{"wish": privacy.shown(each.wish), "at": list(map(occasion, each.at))} for each in found]

    return {
        "corrections": [
            {**occasion(each), "action": each.action, "verdict": each.verdict, "told": _told(each, privacy)}
            for each in patterns.corrections
        ],
        "repeated": recurring("repeated"),
        "broken": recurring("broken"),
        "refused": recurring("refused"),
        "fixes": [
            {
                "line": privacy.shown(each.line),
                "sessions": each.sessions,
                "came_back": list(map(occasion, each.came_back)),
            }
            for each in patterns.outcomes
        ],
    }


def _told(found: Explanation, privacy: Privacy) -> list[ToldJson]:
    strong = convincing(found.told)
    return [
        {
            "source": each.statement.source,
            "session": privacy.name(each.statement.session or found.session),
            "message": each.statement.message or None,
            "text": privacy.shown(each.statement.text),
            "in_prompt": each.presence.is_there,
            "convincing": each in strong,
        }
        for each in found.told
    ]
