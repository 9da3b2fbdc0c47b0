"""A report as JSON, and as the tables of `--sqlite`."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from lcm_tui.analysis.costs import Tally
from lcm_tui.analysis.findings.finding import Kind
from lcm_tui.analysis.report.report import Covered, Placed, Report
from lcm_tui.core.errors import BadInput
from lcm_tui.present import shapes
from lcm_tui.present.shapes import timestamp
from lcm_tui.store import reports
from lcm_tui.store.reports import Table, is_another_database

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


class ReportJson(TypedDict):
    cost: float | None
    caveats: list[str]
    sessions: list[CoveredJson]
    findings: list[FindingJson]
    days: list[DayJson]
    projects: list[ProjectJson]
    models: list[ModelJson]
    warnings: list[str]


def as_json(report: Report) -> ReportJson:
    return {
        "cost": report.total.known_cost if report.total.calls else 0.0,
        "caveats": report.total.caveats,
        "sessions": list(map(_session, report.sessions)),
        "findings": list(map(_finding, report.findings)),
        "days": [{"day": day.isoformat(), **_spent(tally)} for day, tally in report.by_day.items()],
        "projects": [{"project": name or None, **_spent(tally)} for name, tally in report.by_project.items()],
        "models": [{"model": name or None, **_spent(tally)} for name, tally in report.by_model.items()],
        "warnings": report.warnings,
    }


def write_tables(report: Report, path: Path) -> None:
    """A call that is none of the session's own, such as a sub-agent's, has no number and no step."""
    calls = (
        {"session": session.session, "call": call.number or None, "step": call.step or None, **shapes.charge(call)}
        for session in report.sessions
        for call in session.calls()
    )
    children = [Table("calls", _CALLS, calls), Table("findings", _FINDINGS, map(_finding, report.findings))]
    reports.write(path, Table("sessions", _SESSIONS, map(_session, report.sessions)), children)


def _spent(tally: Tally) -> SpentJson:
    return {
        "cost": tally.known_cost,
        "calls": tally.calls,
        "input": max(0, tally.prompt - tally.cache_read - tally.cache_write),
        "cache_read": tally.cache_read,
        "cache_write": tally.cache_write,
        "output": tally.output,
    }


def _session(session: Covered) -> CoveredJson:
    glance = session.glance
    return {
        "session": session.session,
        "title": glance.title,
        "project": glance.project or None,
        "format": glance.format,
        "started": timestamp(glance.started),
        "ended": timestamp(glance.ended),
        "compactions": glance.compactions,
        "messages": glance.messages,
        **_spent(session.tally),
        "caveats": session.tally.caveats,
    }


def _finding(placed: Placed) -> FindingJson:
    finding = placed.finding
    return {
        "kind": finding.kind,
        "cause": finding.cause,
        "session": placed.session.session,
        "step": finding.step,
        "tokens": finding.tokens,
        "cost": finding.cost,
        "text": finding.text,
        "evidence": [f"{each.label}: {each.quote}" if each.quote else each.label for each in finding.evidence],
        "remedy": finding.remedy,
    }


# Writes a report's files, each whole or not at all.

_OF_SESSIONS = (".jsonl", ".json", ".traj", ".zst")


def check_target(path: Path) -> None:
    """`report --html session.jsonl` is an easy slip, and must not cost a session or the store."""
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file; give the name of a file to write.")
    if path.is_file() and (path.suffix in _OF_SESSIONS or is_another_database(path)):
        raise BadInput(f"{path} looks like a session or a database, so it is not overwritten; choose another name.")
    if not path.absolute().parent.is_dir():
        raise BadInput(f"There is no folder {path.parent}; create it, or choose another name.")


def save(path: Path, write: Callable[[Path], object]) -> None:
    check_target(path)
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".lcm-tui-", dir=target.parent) as folder:
            write(draft := Path(folder, "report"))
            os.replace(draft, target)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from error


def save_text(path: Path, text: str) -> None:
    save(path, lambda draft: draft.write_bytes(text.encode(errors="replace")))
