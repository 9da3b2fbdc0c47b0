"""An audit and a trace in words, for the command line and the app, and as JSON."""

from typing import Literal, NamedTuple, TypedDict

from lcm_tui.analysis.audit import Audit, AuditItem, one_for_each_file
from lcm_tui.analysis.trace import MomentKind, Trace
from lcm_tui.core.settings import OFFLINE
from lcm_tui.core.strings import counted
from lcm_tui.core.summaries import BULLETS, EDITED, MODEL, OPAQUE, POINTER, RECORDED, Summary

CAVEAT = "This checks wording, not meaning."
Tone = Literal["bad", "warn", "good", "dim", "faint"]
_HOLDERS = {
    "task": "the latest request",
    "pin": "a pin",
    "names": "the name index",
    "words": "your kept words",
    "summary": "another summary",
    "system": "the system prompt",
    "tools": "the tool definitions",
    "kept": "a message that the agent kept",
    "retrieved": "a retrieved message",
    "message": "another message",
    "tool_result": "a tool result",
}


class AuditSection(NamedTuple):
    title: str
    sign: str
    tone: Tone
    findings: list[AuditItem]
    doubt: str = ""


class AuditJson(TypedDict):
    id: str
    readable: bool
    kept: list[str]
    dropped: list[str]
    unsupported: list[str]
    unverified: list[str]
    used_later: list[str]
    instructions: list[str]
    closest: list[str]
    lost_earlier: list[str]
    retention: float | None


def headline(audit: Audit) -> str:
    """The worst that was found."""
    return _verdicts(audit)[0]


def subheadings(audit: Audit) -> list[str]:
    """What else there is to say before the lists."""
    kept = _discussed(audit.kept_spellings)
    total = kept + _discussed(audit.dropped_spellings)
    share = [f"It keeps {kept:,} of the {total:,} names discussed (files, commands and so on)."] if total else []
    return _verdicts(audit)[1:] + share


def _discussed(spellings: list[AuditItem]) -> int:
    """A file counts once, as in the lists. Errors are listed too, but mostly come from a tool's output."""
    return len(one_for_each_file([each for each in spellings if not each.incidental and each.kind != "error"]))


def _verdicts(audit: Audit) -> list[str]:
    if not audit.is_readable:
        return ["The agent stored this summary encrypted, so we cannot tell what it kept or lost."]
    lost, earlier, _ = audit.instructions
    sentences = [
        (lost, "instruction", "It possibly lost {} of yours."),
        (earlier, "instruction", "Earlier summaries possibly lost {}."),
        (audit.used_later, "name", "It dropped {} that the agent used later."),
        (audit.unsupported, "name", "It has {} that the messages do not."),
    ]
    said = [sentence.format(counted(len(found), noun)) for found, noun, sentence in sentences if found]
    return said or ["No sign that it lost anything needed."]


def warnings(audit: Audit) -> list[AuditSection]:
    """What is worth a look."""
    doubt = f"It may have had these from {audit.gap}." if audit.gap else ""
    sections = [
        AuditSection("Your instructions, possibly lost", "!", "bad", audit.instructions.lost),
        AuditSection("Dropped, then used by the agent without seeing it again", "−", "warn", audit.used_later, doubt),
        AuditSection("In the summary, but in none of its messages", "?", "warn", audit.unsupported),
    ]
    return [section for section in sections if section.findings]


def details(audit: Audit) -> list[AuditSection]:
    """All the rest."""
    unused = [finding for finding in audit.dropped if not finding.used_at]
    sections = [
        AuditSection("Possibly lost by an earlier summary", "!", "warn", audit.instructions.lost_earlier),
        AuditSection("Your instructions, kept", "✓", "good", audit.instructions.kept),
        AuditSection("Dropped", "−", "dim", [finding for finding in unused if not finding.incidental]),
        AuditSection("Kept", "✓", "good", audit.kept),
        AuditSection("Cannot be checked", "?", "faint", audit.unverified, f"These may come from {audit.gap}."),
        AuditSection(
            "Dropped, but only ever seen in code or output", "−", "faint", [f for f in unused if f.incidental]
        ),
    ]
    return [section for section in sections if section.findings]


def whereabouts(finding: AuditItem) -> str:
    parts = [f"#{finding.position}"] if finding.position else []
    parts += [f"used in #{finding.used_at}"] if finding.used_at else []
    parts += [f"now in {_HOLDERS.get(finding.held_by, 'the prompt')}"] if finding.held_by else []
    return ", ".join(parts)


def comparison(finding: AuditItem) -> str:
    """For an instruction that the prompt does not have word for word, what the summary has instead."""
    if finding.kind != "instruction" or finding.held_by or finding.closest == finding.text:
        return ""
    return f"Closest in the summary: {finding.closest}" if finding.closest else "The summary has nothing like it."


def audit_json(audit: Audit) -> AuditJson:
    lost, earlier, _ = audit.instructions
    return {
        "id": audit.summary.id,
        "readable": audit.is_readable,
        "kept": _texts(audit.kept_spellings),
        "dropped": _texts(audit.dropped_spellings),
        "unsupported": _texts(audit.unsupported),
        "unverified": _texts(audit.unverified),
        "used_later": [text for finding in audit.used_later for text in (finding.text, *finding.also)],
        "instructions": _texts(lost),
        "closest": [finding.closest for finding in lost],
        "lost_earlier": _texts(earlier),
        "retention": audit.retention.share,
    }


def _texts(findings: list[AuditItem]) -> list[str]:
    return [finding.text for finding in findings]


# A trace as JSON.


class MomentJson(TypedDict):
    step: int
    kind: MomentKind
    text: str


class TraceJson(TypedDict):
    in_prompt: bool
    certain: bool
    reworded: str | None
    first_step: int | None
    left_at_step: int | None
    covered_by: str | None
    came_back: bool
    source: str | None
    carried_by: list[str]
    moments: list[MomentJson]


def trace_json(life: Trace) -> TraceJson:
    return {
        "in_prompt": life.in_prompt,
        "certain": life.is_certain,
        "reworded": life.reworded or None,
        "first_step": life.first_step,
        "left_at_step": life.left_at_step,
        "covered_by": life.covered_by,
        "came_back": life.came_back,
        "source": life.source.id if life.source else None,
        "carried_by": [summary.id for summary in life.carried_by],
        "moments": [{"step": m.step, "kind": m.kind, "text": m.words} for m in life.moments],
    }


# How a summary was written and what is wrong with it, in plain words.

_AUTHORS = {
    MODEL: "written by a model",
    BULLETS: "written by a model, as bullet points",
    OFFLINE: "excerpts, chosen offline",
    POINTER: "only a pointer to its messages",
    EDITED: "edited by you",
    RECORDED: "written by the agent",
    OPAQUE: "encrypted by the agent",
}


def how_written(summary: Summary) -> str:
    return _AUTHORS.get(summary.method, summary.method)


def summary_warning(summary: Summary) -> str:
    if summary.is_fallback:
        return "model failed"
    return "out of date" if summary.stale else "encrypted" if summary.method == OPAQUE else ""
