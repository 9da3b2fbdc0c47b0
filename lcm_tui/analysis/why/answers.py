"""The questions that the commands and the app ask: why did it do that, and where did I correct it?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lcm_tui.analysis.history import history_of_ledger
from lcm_tui.analysis.projects import project_of, projects_of
from lcm_tui.analysis.report import gathering
from lcm_tui.analysis.report.facts import Facts
from lcm_tui.analysis.report.report import Report
from lcm_tui.analysis.why.evidence import Told
from lcm_tui.analysis.why.explanation import Explanation, Remarks, explain, remarks_of
from lcm_tui.analysis.why.fixes import Fix, Project
from lcm_tui.analysis.why.recurring import Patterns, SessionRemarks, by_project, patterns_in
from lcm_tui.clients import client_named
from lcm_tui.core.errors import NotFound
from lcm_tui.core.progress import Progress
from lcm_tui.engine.prompt.presence import Presence, Prompt
from lcm_tui.store import catalog, corrections, originals
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.transcripts.discovery import Found, discover, found_in

_MOST_EARLIER = 200
"""Sessions of one project, the newest first."""


def why(ledger: Ledger, position: int, about: str = "", progress: Progress | None = None) -> Explanation:
    """`position` is a complaint, or a reply or tool call that the person did not like."""
    if not 0 < position <= (last := ledger.head().position):
        raise NotFound(f"There is no message #{position}; the session has {last:,}.")
    found = explain(history_of_ledger(ledger), position, about)
    prompt = Prompt.before(ledger, found.action)
    lacks = " and ".join(filter(None, [prompt.unsaved, prompt.encrypted]))
    found = found._replace(told=[_checked(prompt, each) for each in found.told], lacks=lacks)
    own = _session(ledger, Remarks([], [], []))
    others = others_of(ledger.store, [own], progress) if found.verdict == "not_found" else ()
    return next(each for each in by_project([own, *others]) if own in each.sessions).completed(found, own)


def corrections_in(
    ledger: Ledger, progress: Progress | None = None, remarks: Remarks | None = None
) -> list[Explanation]:
    """The likely ones, in order, without those that were dismissed. Give a review's `remarks` if there is one."""
    own = _session(ledger, remarks or remarks_of(history_of_ledger(ledger)))
    return _patterns_of_one(ledger.store, own, progress=progress).corrections


def _patterns_of_one(
    store: Store, session: SessionRemarks, since: float = 0, progress: Progress | None = None
) -> Patterns:
    others = others_of(store, [session], progress) if session.remarks.needs_other_sessions else ()
    return patterns_in(store, [session, *others], since)


def dismiss(ledger: Ledger, correction: Explanation) -> None:
    """For good, and in every copy of its session."""
    corrections.dismiss(ledger, correction.key)


def memory_line(ledger: Ledger, text: str) -> Fix:
    """The person's own words, as a line for the memory file of a session's project."""
    own = _session(ledger, Remarks([], [], []))
    return Project(project_of(own.folder), own.folder, own.format).line_for(text).reworded(text)


def with_patterns(store: Store, report: Report) -> Report:
    """A report on many sessions reads no others, so that `--since` and `--project` keep it quick."""
    sessions, since = sessions_of(store, report), report.since or 0
    found = _patterns_of_one(store, sessions[0], since) if len(sessions) == 1 else patterns_in(store, sessions, since)
    return replace(report, patterns=found)


def sessions_of(store: Store, report: Report) -> list[SessionRemarks]:
    logs = originals.sources(store)
    return [_of_facts(each.session, each.facts, logs)._replace(first_step=each.first_step) for each in report.sessions]


def others_of(
    store: Store, sessions: Sequence[SessionRemarks], progress: Progress | None = None
) -> Iterator[SessionRemarks]:
    """The other sessions of their projects: in the agents' folders, beside their logs, and in the store."""
    logs = originals.sources(store)
    own = {name for each in sessions for name in (each.name, each.log)}
    beside = {
        each.location: each
        for folder in {Path(each.log).parent for each in sessions if each.log}
        for each in found_in(folder, depth=0)
    }
    files = {each.location: each for each in discover()} | beside
    stored = [
        info for info in catalog.sessions(store) if not info.relation and str(logs.get(info.id)) not in {*files, *own}
    ]
    folders = dict(_folders(store, [each for name, each in files.items() if name not in own])) | {
        info.id: info.folder for info in stored
    }
    roots = projects_of(filter(None, [*folders.values(), *(each.folder for each in sessions)]))
    wanted = {roots[each.folder] for each in sessions if each.folder}
    ages = {name: each.modified for name, each in files.items()} | {info.id: info.last_active for info in stored}
    kin = [name for name, folder in folders.items() if (roots[folder] in wanted if folder else name in beside)]
    newest = sorted(set(kin) - own, key=lambda name: (-ages[name], name))[: _MOST_EARLIER * max(1, len(wanted))]
    read = gathering.gather(store, newest, progress, is_brief=True)
    gathered = {name: facts for name, facts in read.items() if isinstance(facts, Facts)}
    parts, ids = {part for facts in gathered.values() for part in facts.parts}, gathering.imported_ids(store, newest)
    for name, facts in gathered.items():
        if name not in parts:
            yield _of_facts(ids.get(name, name), facts, logs)._replace(is_asked=False)


def _folders(store: Store, files: list[Found]) -> Iterator[tuple[str, str]]:
    """From the cache where it has them, since a log's head takes longer to read."""
    known = gathering.known(store, (each.location for each in files), is_brief=True)
    for each in files:
        yield each.location, known[each.location].project if each.location in known else each.folder


def _of_facts(name: str, facts: Facts, logs: dict[str, Path]) -> SessionRemarks:
    glance, log = facts.glance, str(logs.get(name, "")) if gathering.is_stored(name) else name
    client = glance.format if client_named(glance.format) else _client_of(log)
    return SessionRemarks(name, glance.project, client, facts.remarks, log, glance.started, glance.ended)


def _session(ledger: Ledger, remarks: Remarks) -> SessionRemarks:
    info = catalog.info(ledger)
    log = str(originals.sources(ledger.store).get(info.id, ""))
    return SessionRemarks(info.id, info.folder, _client_of(log), remarks, log, ended=info.last_active)


def _client_of(log: str) -> str:
    return Found(log, "", 0, 0).format if log else ""


def _checked(prompt: Prompt, told: Told) -> Told:
    """Against the prompt itself, which also knows of pins and of a compaction that was undone later."""
    said, summary = told.statement, told.statement.message and prompt.view.covering(told.statement.message)
    if not summary or prompt.holder(said.text):
        return told._replace(presence=Presence("verbatim"))
    if told.presence.state == "verbatim":
        return told._replace(presence=Presence("absent", dropped_at=summary.last))
    return told
