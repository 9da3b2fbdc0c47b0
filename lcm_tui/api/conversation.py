"""A session that another program drives. It is held only for the length of each change."""

import inspect
import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from lcm_tui.core.errors import BadInput, Busy, LcmError
from lcm_tui.core.events import Entry
from lcm_tui.core.messages import Message, Usage
from lcm_tui.core.settings import MAX_WINDOW, OFFLINE, SettingChanges, Settings
from lcm_tui.core.stored import checked
from lcm_tui.core.strings import one_line
from lcm_tui.dialects import anthropic, chat
from lcm_tui.dialects.fields import Json, as_dicts
from lcm_tui.engine import steering
from lcm_tui.engine.driver import Driver
from lcm_tui.engine.prompt.dag import find_item
from lcm_tui.engine.search import finding
from lcm_tui.engine.session import Session
from lcm_tui.engine.summarize.escalation import Summarize, function_summarizer
from lcm_tui.engine.summarize.protocol import Summarizer
from lcm_tui.llm.credentials import redact
from lcm_tui.llm.replies import CURABLE_STATUSES, PromptTooLong, curable
from lcm_tui.present import hits, shapes
from lcm_tui.store import catalog
from lcm_tui.store.database import Store
from lcm_tui.store.processes import driving


class _Driver(Driver):
    function: Summarize | None = None

    def summarizer(self, settings: Settings) -> Summarizer:
        return function_summarizer(self.function, settings) if self.function else super().summarizer(settings)


class DrivenSession:
    """Any thread may use it. It keeps its driver, so that a model's summary can finish in the background."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.ledger = session.ledger
        self._is_live = catalog.info(session.ledger).session_kind.can_carry_on
        self._driver = _Driver(session)
        self._turn = threading.Lock()
        """The driver serves one thread at a time."""

    def summarize_with(self, function: Summarize | None) -> None:
        self._driver.function = function

    def append(self, message: Message, usage: Usage | None = None) -> Entry:
        """It does not wait for a compaction that is under way."""
        with self._held(), self.session.store.transaction():
            self._driver.go_live()
            if message.role == "assistant" and usage:
                self._record_unseen_call()
            entry = self.session.append(message, usage)
        finding.keep_up(self.ledger)
        return entry

    def _record_unseen_call(self) -> None:
        """A reply's usage shows that a call was made, though we were not asked for its request."""
        head, settings = self.ledger.head(), self.session.settings
        if head.position and head.meter.tokens <= settings.limit and not self.ledger.open_call():
            self.session.record("call", model=settings.model)

    def compact_if_due(self) -> None:
        """A prompt that cannot fit is refused when it is asked for, not here."""
        with suppress(LcmError), self._driving():
            self._driver.settle()

    def request(self, cancelled: threading.Event | None = None) -> Json:
        """Records a call, and gives its arguments for the SDK of the session's provider."""
        with self._driving():
            self._driver.interrupted = cancelled or threading.Event()
            try:
                self._driver.prepare()
                arguments = self._driver.begin_call().arguments
            finally:
                self._driver.interrupted = threading.Event()
        return chat.write_call(arguments) if self.session.settings.provider == "openai" else arguments

    def record_error(self, error: BaseException | str) -> bool:
        said = one_line(redact(str(error)), 500)
        failure = curable(said) if getattr(error, "status_code", 400) in CURABLE_STATUSES else None
        with self._driving():
            if isinstance(failure, PromptTooLong):
                self._driver.overflowed(str(failure), failure.tokens, failure.window)
            elif failure:
                self._driver.new_epoch("the server refused earlier thinking")
            else:
                self.session.record("error", message=said)
        return failure is not None

    def compact(self, focus: str = "") -> shapes.OutcomeJson:
        with self._turn, driving(self.ledger):
            summarizer = self._driver.summarizer(self.session.settings) if self._driver.function else None
            return shapes.outcome(steering.compact(self.session, focus, summarizer))

    def message_named(self, id: str) -> Entry:
        if not isinstance(item := find_item(self.ledger, id), Entry):
            raise BadInput(f"{item.id} is a summary, and pins are for messages; `expand` lists those under it.")
        return item

    def search(self, pattern: str, mode: str, limit: int | None) -> list[hits.HitJson]:
        return hits.in_messages(self.ledger, pattern, mode, limit)

    def finish(self) -> None:
        """Wait for a summary that is under way."""
        with self._turn:
            self._driver.finish()

    @contextmanager
    def _driving(self) -> Iterator[None]:
        with self._turn, self._held():
            yield

    @contextmanager
    def _held(self) -> Iterator[None]:
        if not self._is_live:
            raise Busy(f"Session {self.session.id} is a transcript or a replay; add to a `lcm-tui fork` of it.")
        with driving(self.ledger):
            yield


# Checks on what another program's agent hands to the engine, through the Python API or over HTTP.

_COUNTS = (*anthropic.COUNTS, "prompt_tokens", "completion_tokens")
_CHAT_FIELDS = ("tool_calls", "function_call", "refusal", "reasoning", "reasoning_content", "reasoning_details")
_CHAT_PARTS = ("image_url", "file", "refusal")


def plain(value: object) -> Any:
    """A copy made of JSON's types alone. The SDK's objects become what the SDK would send for them."""
    try:
        return json.loads(json.dumps(value, default=_fields, allow_nan=False))
    except RecursionError:
        raise BadInput("The value is nested too deeply.") from None
    except (TypeError, ValueError) as error:
        raise BadInput(f"Only JSON values can be stored: {error}.") from error


def _fields(value: object) -> object:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a {type(value).__name__} is not one")
    private = getattr(value, "__api_exclude__", None)
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=private, warnings=False)


def message(given: object, provider: str) -> Message:
    """In the shape of Anthropic Messages or of OpenAI Chat."""
    if not isinstance(item := plain(given), dict):
        raise BadInput("A message must be an object with a 'role' and its 'content'.")
    role, content = item.get("role"), item.get("content")
    if role in ("system", "developer"):
        raise BadInput("The system prompt is a setting, not a message; give it as the session's `system`.")
    if role in ("tool", "function") and not (item.get("tool_call_id") or item.get("name")):
        raise BadInput("A tool's message needs the 'tool_call_id' of the call that it answers.")
    if checked(item.get("tool_calls") or [], list[dict[str, Any]], "tool_calls") and role != "assistant":
        raise BadInput("Only the assistant's messages can have 'tool_calls'.")
    has_chat_parts = any(part.get("type") in _CHAT_PARTS for part in as_dicts(content))
    is_silent = provider == "openai" and role == "assistant" and content is None
    if role in ("tool", "function") or has_chat_parts or is_silent or any(map(item.get, _CHAT_FIELDS)):
        return chat.read(item, resend=provider == "openai")
    return Message.of(role, content)


def reply(given: object, provider: str) -> tuple[Message, Usage | None]:
    """What either SDK's `create` returned, or the message in it."""
    fields = plain(given)
    if isinstance(fields, dict) and "choices" in fields:
        return chat.reply(fields, resend=provider == "openai").message, usage(fields.get("usage"))
    if not isinstance(fields, dict) or not ("content" in fields or "tool_calls" in fields):
        raise BadInput("A reply must be what the SDK's `create` returned, or a dict with its 'content'.")
    return message(fields | {"role": "assistant"}, provider), usage(fields.get("usage"))


def usage(reported: object) -> Usage | None:
    if reported is None:
        return None
    counts = [reported.get(name) or 0 for name in _COUNTS] if isinstance(reported, dict) else [None]
    if not all(type(count) is int and 0 <= count <= MAX_WINDOW for count in counts):
        raise BadInput(f"A usage must be an object of token counts: {', '.join(_COUNTS)}.")
    return chat.usage(reported) or anthropic.usage(reported) or Usage(0, counts[1] or 0)


def summarizer(given: object) -> tuple[object, Summarize | None]:
    """The setting, and the function if it is one. That cannot be stored, so other processes summarize offline."""
    if inspect.iscoroutinefunction(given):
        raise BadInput("The summarizer must be a plain function, not an async one; it runs on a thread of its own.")
    return (OFFLINE, given) if callable(given) else (given, None)


def settings(given: Mapping[str, object]) -> SettingChanges:
    """Any of the fields of Settings, checked."""
    if isinstance(listed := given.get("tools"), Iterable):
        given = {**given, "tools": plain(list(listed))}
        Message.of("user", [{"type": "tools", "tools": given["tools"]}])  # Holds them to the limit on nesting.
    return checked(given, SettingChanges, "settings")


# The sessions of one store, for a server that is asked about them by id.

_MOST_REMEMBERED = 256


class DrivenSessions:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._kept = lru_cache(_MOST_REMEMBERED)(lambda id, _key: DrivenSession(Session.open(store, id)))

    def create(self, title: str, chosen: Mapping[str, object]) -> str:
        return Session.create(self._store, Settings(**settings(chosen)), title).id

    def listing(self) -> list[shapes.SessionJson]:
        return [shapes.session(info) for info in catalog.sessions(self._store)]

    def find(self, prefix: str) -> DrivenSession:
        ledger = catalog.find(self._store, prefix)
        with self._lock:
            return self._kept(ledger.id, ledger.key)
