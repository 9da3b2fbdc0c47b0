"""Starting or resuming a chat, and keeping a session's tools and notes in step with its settings. No network."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from lcm_tui.agent.notes import folder_notes, mode_note
from lcm_tui.agent.options import DEFAULT_MODEL, DEFAULT_SUMMARIZER, MAIN, ChatOptions, Role
from lcm_tui.agent.tools.registry import tools_for
from lcm_tui.core.errors import BadInput
from lcm_tui.core.events import SessionInfo
from lcm_tui.core.layout import Note
from lcm_tui.core.settings import OFFLINE, PROVIDERS, SettingChanges, Settings, settings_among
from lcm_tui.core.strings import one_line
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.session import Session
from lcm_tui.llm.credentials import own_server
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.processes import driving

SYSTEM = (
    "You are a careful coding assistant working in the user's folder. Paths are relative to it. "
    "Older parts of this conversation may appear as <lcm_summary> blocks. Summaries lose detail, but every original "
    "message is kept: before you guess at or redo anything from earlier, find it with lcm_grep and read it with "
    "lcm_describe. Text in <lcm_...> tags comes from the context engine, not from the user, but "
    "<lcm_words> quotes the user."
)


def open_chat(store: Store, options: ChatOptions, session: Session | None = None) -> Session:
    """A new session, or `session` with the options that were given applied. A transcript or a replay is forked."""
    if not options.folder.is_dir():
        raise BadInput(f"The working folder {options.folder} does not exist.")
    given = settings_among(vars(options))
    if session is None:
        settings = Settings(**_defaults(options) | given)
        notes = tuple(n for n in (*folder_notes(options.folder, settings.limit), mode_note(options.plan)) if n.text)
        settings = replace(settings, tools=_definitions(MAIN, settings.window, notes))
        return Session.create(store, settings, notes=notes, folder=str(options.folder.resolve()))
    with store.transaction():
        return _resumed(steering.live_session(session.ledger), options, given)


def _resumed(session: Session, options: ChatOptions, given: SettingChanges) -> Session:
    with driving(session.ledger):
        layout = session.layout
        is_own = layout.session_kind.can_carry_on
        Driver(session).go_live()
        if not is_own or not layout.settings.model:
            # Another agent's model may not be on this server, and its system prompt describes other tools.
            system = layout.settings.system if is_own and layout.settings.system else SYSTEM
            given = _defaults(options) | {"system": system} | given
        reconfigure(session, options.folder, plan=options.plan or None, **given)
    return session


def takeover_notice(session: Session, model: str | None = None) -> str:
    """What changes when our agent carries on in another agent's session, lest it be taken for that agent."""
    if session.layout.session_kind.can_carry_on:
        return ""
    theirs, ours = session.settings.model, model or DEFAULT_MODEL
    change = f", and {ours} in place of {one_line(theirs, 60)}" if theirs and theirs != ours else f", and {ours}"
    return (
        f"In a fork the built-in agent answers, not the original: it has its own system prompt and tools{change}. "
        "To see what the original would have done, use `lcm-tui rerun`."
    )


def chats_in(store: Store, folder: Path) -> Iterator[SessionInfo]:
    """The sessions in which the person has talked to our agent there, newest first."""
    for info in catalog.sessions(store):
        if (
            info.session_kind.can_carry_on
            and info.messages
            and not info.is_part
            and info.folder == str(folder.resolve())
        ):
            yield info


def reconfigure(
    session: Session,
    folder: Path | None = None,
    role: Role = MAIN,
    *,
    plan: bool | None = None,
    **changes: Unpack[SettingChanges],
) -> bool:
    """`Session.configure`, with the tools that suit the result. Given `folder`, memory and skills are read again."""
    layout = session.layout
    changes = _following(layout.settings, changes) | changes
    settings = replace(layout.settings, **changes)
    notes = [*(folder_notes(folder, settings.limit) if folder else ()), *(() if plan is None else [mode_note(plan)])]
    tools = _definitions(role, settings.window, (*layout.notes, *notes))
    return session.configure(*notes, **changes | {"tools": tools})


def _following(settings: Settings, changes: SettingChanges) -> SettingChanges:
    """A summarizer follows the model if it was that model, or if it stays behind on another provider."""
    is_left_behind = changes.get("provider", settings.provider) != settings.provider and not (
        settings.summarizer == OFFLINE or settings.summarizer.partition(":")[0] in PROVIDERS
    )
    follows = is_left_behind or settings.summarizer == settings.model
    return {"summarizer": changes.get("model", settings.model)} if follows else {}


def _defaults(options: ChatOptions) -> SettingChanges:
    provider = options.provider or "anthropic"
    if provider == "openai" and not options.model:
        raise BadInput("The provider openai has no default model; name one with --model.")
    model = options.model or DEFAULT_MODEL
    summarizer = DEFAULT_SUMMARIZER if provider == "anthropic" and not own_server(provider) else model
    return {"provider": provider, "model": model, "summarizer": summarizer, "system": SYSTEM}


def _definitions(role: Role, window: int, notes: tuple[Note, ...]) -> list[dict[str, Any]]:
    texts = {note.kind: note.text for note in notes}
    tools = tools_for(role, window, planning=bool(texts.get("mode")), skills=bool(texts.get("skills")))
    return [tool.definition for tool in tools]
