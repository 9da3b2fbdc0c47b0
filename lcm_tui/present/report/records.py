"""A report as JSON, and as the tables of `--sqlite`."""

from pathlib import Path
from typing import TypedDict

from msgspec.structs import replace

from lcm_tui.analysis.costs import Tally
from lcm_tui.analysis.findings.finding import SUBJECT, Kind
from lcm_tui.analysis.report.report import Covered, Placed, Report
from lcm_tui.present import shapes
from lcm_tui.present.bill import BillJson, bill_json
from lcm_tui.present.privacy import Privacy
from lcm_tui.present.shapes import timestamp
from lcm_tui.present.why import PatternsJson, patterns_json
from lcm_tui.store import reports
from lcm_tui.store.reports import ReportTable

_COUNTS = dict.fromkeys(["input", "cache_read", "cache_write", "output"], int)
_SESSIONS = {
    **dict.fromkeys(["session", "title", "project", "format", "started", "ended"], str),
    "cost": float,
    "compactions": int,
    "messages": int,
    "calls": int,
    **_COUNTS,
}
_CALLS = {"session": str, "call": int, "step": int, "time": str, "model": str, **_COUNTS, "cost": float}
_FINDINGS = {
    "session": str,
    "kind": str,
    "cause": str,
    "step": int,
    "tokens": int,
    "cost": float,
    "text": str,
    "remedy": str,
}


class SpentJson(TypedDict):
    cost: float | None
    calls: int
    input: int
    cache_read: int
    cache_write: int
    output: int


class DayJson(SpentJson):
    day: str


class ProjectJson(SpentJson):
    project: str | None


class ModelJson(SpentJson):
    model: str | None


class CoveredJson(SpentJson):
    session: str
    title: str
    project: str | None
    format: str
    started: str
    ended: str
    compactions: int
    messages: int
    caveats: list[str]


class FindingJson(TypedDict):
    kind: Kind
    cause: str
    session: str
    step: int
    tokens: int
    cost: float | None
    text: str
    evidence: list[str]
    remedy: str


class ReportJson(BillJson, PatternsJson):
    cost: float | None
    caveats: list[str]
    sessions: list[CoveredJson]
    findings: list[FindingJson]
    days: list[DayJson]
    projects: list[ProjectJson]
    models: list[ModelJson]
    warnings: list[str]


def as_json(report: Report, privacy: Privacy) -> ReportJson:
    names = _session_names(report, privacy)
    projects = [(privacy.shown(folder, "project"), tally) for folder, tally in report.by_project.items()]
    return {
        "cost": report.total.known_cost if report.total.calls else 0.0,
        "caveats": report.total.caveats,
        "sessions": [_session(session, names[session], privacy) for session in report.sessions],
        "findings": [_finding(each, names[each.session], privacy) for each in report.findings],
        **patterns_json(report.patterns, privacy),
        **bill_json(report, privacy),
        "days": [{"day": day.isoformat(), **_spent(tally)} for day, tally in report.by_day.items()],
        "projects": [{"project": name or None, **_spent(tally)} for name, tally in projects],
        "models": [{"model": name or None, **_spent(tally)} for name, tally in report.by_model.items()],
        "warnings": list(map(privacy.shown, report.warnings)),
    }


def write_tables(report: Report, privacy: Privacy, path: Path) -> None:
    """A call that is none of the session's own, such as a sub-agent's, has no number and no step."""
    records = as_json(report, privacy)
    calls = (
        {
            "session": row["session"],
            "call": call.number or None,
            "step": call.step or None,
            **shapes.charge(replace(call, model=privacy.masked(call.model))),
        }
        for session, row in zip(report.sessions, records["sessions"], strict=True)
        for call in session.calls()
    )
    children = [ReportTable("calls", _CALLS, calls), ReportTable("findings", _FINDINGS, records["findings"])]
    reports.write(path, ReportTable("sessions", _SESSIONS, records["sessions"]), children)


def _session_names(report: Report, privacy: Privacy) -> dict[Covered, str]:
    """They stay distinct, although two paths can look alike once they are masked."""
    names: dict[str, Covered] = {}
    for number, session in enumerate(report.sessions, 1):
        name = privacy.shown(session.session, "session")
        names[f"{name} ({number})" if name in names else name] = session
    return {session: name for name, session in names.items()}


def _spent(tally: Tally) -> SpentJson:
    return {
        "cost": tally.known_cost,
        "calls": tally.calls,
        "input": max(0, tally.prompt - tally.cache_read - tally.cache_write),
        "cache_read": tally.cache_read,
        "cache_write": tally.cache_write,
        "output": tally.output,
    }


def _session(session: Covered, name: str, privacy: Privacy) -> CoveredJson:
    glance = session.glance
    return {
        "session": name,
        "title": privacy.shown(glance.title, "session", session.session),
        "project": privacy.shown(glance.project, "project") or None,
        "format": glance.format,
        "started": timestamp(glance.started),
        "ended": timestamp(glance.ended),
        "compactions": glance.compactions,
        "messages": glance.messages,
        **_spent(session.tally),
        "caveats": session.tally.caveats,
    }


def _finding(placed: Placed, session: str, privacy: Privacy) -> FindingJson:
    finding = placed.finding
    quotes = [f": {privacy.shown(each.quote)}" if each.quote and privacy.has_text else "" for each in finding.evidence]
    return {
        "kind": finding.kind,
        "cause": finding.cause,
        "session": session,
        "step": finding.step,
        "tokens": finding.tokens,
        "cost": finding.cost,
        "text": privacy.masked(finding.wording).replace(SUBJECT, privacy.shown(finding.subject)),
        "evidence": [each.label + quote for each, quote in zip(finding.evidence, quotes, strict=True)],
        "remedy": finding.remedy,
    }
