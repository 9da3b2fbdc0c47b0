"""Whose words Claude Code's rows hold, where that takes more than their text: attachments, the queue, and answers."""

import re
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from lcm_tui.clients.authorship import authored, typed_in
from lcm_tui.clients.sources.records import Record
from lcm_tui.core.messages import Message
from lcm_tui.dialects.fields import as_dict, as_dicts, as_text, as_time, blocks_of

_SENT_FIELDS = {
    "agent_listing_delta": ("addedLines",),
    "compact_file_reference": ("filename",),
    "date": ("date",),
    "date_change": ("newDate",),
    "deferred_tools_delta": ("addedLines",),
    "diagnostics": ("files",),
    "directory": ("path", "content"),
    "edited_text_file": ("filename", "snippet"),
    "environment": ("snapshot",),
    "file": ("content",),
    "hook_additional_context": ("content",),
    "hook_blocking_error": ("blockingError",),
    "instructions": ("files",),
    "invoked_skills": ("skills",),
    "mcp_instructions_delta": ("addedBlocks",),
    "model": ("text",),
    "nested_memory": ("content",),
    "opened_file_in_ide": ("filename",),
    "plan_file_reference": ("planFilePath", "planContent"),
    "relevant_memories": ("memories",),
    "selected_lines_in_ide": ("filename", "content"),
    "session_context": ("context",),
    "skill_listing": ("content",),
    "task_reminder": ("content",),
    "todo_reminder": ("content",),
}
"""By kind of attachment, the data that goes into the prompt. The other kinds only inform the interface."""
_UNSENT = (
    "command_permissions", "prompt_snapshot", "hook_success", "hook_system_message", "hook_cancelled",
    "hook_non_blocking_error", "hook_error_during_execution", "hook_permission_decision", "already_read_file",
    "edited_image_file", "structured_output", "dynamic_skill", "max_turns_reached",
)  # fmt: skip
_HEADINGS = {
    "agent_listing_delta": "Available agent types for the Agent tool:\n",
    "deferred_tools_delta": "The following deferred tools are now available via ToolSearch:\n",
    "hook_additional_context": "{} hook additional context: ",
    "hook_success": "{} hook success: ",
    "mcp_instructions_delta": "# MCP Server Instructions\n\n",
    "skill_listing": "The following skills are available for use with the Skill tool:\n\n",
}
_HOOKS_HEARD = ("SessionStart", "UserPromptSubmit")
_LONGEST_QUEUE = 200
_EARLY_ANSWER = re.compile(r"^ {2}(?:Answer|User notes): (.+)", re.M)


def is_known(record: Record) -> bool:
    kind = as_text(as_dict(record.get("attachment")).get("type"))
    return kind in _SENT_FIELDS or kind in _UNSENT or kind == "queued_command"


def attachment_message(record: Record) -> Message | None:
    """In the client's own wording and role where the log has them. Older ones hold only the data."""
    attachment = as_dict(record.get("attachment"))
    kind = as_text(attachment.get("type"))
    blocks = [block for part in as_dicts(record.get("rendered")) for block in blocks_of(part.get("content"))]
    if kind == "queued_command":
        prompt = Message.of("user", blocks_of(attachment.get("prompt"))).content
        content = Message.of("user", blocks).content or prompt
        is_typed = attachment.get("commandMode", "prompt") == "prompt" and not record.get("isSidechain")
        if is_typed and is_from_person(attachment):
            return authored(content, typed_in(prompt))
        return Message("user", content, "injected")
    if "rendered" not in record:
        heard = kind == "hook_success" and attachment.get("hookEvent") in _HOOKS_HEARD
        fields = ("content",) if heard else _SENT_FIELDS.get(kind, ())
        text = "\n".join(_strings([attachment.get(field) for field in fields]))
        blocks = blocks_of(text and _worded(kind, attachment, text))
    role = "system" if record.get("renderedRole") == "system" else "user"
    return Message.of(role, blocks, "injected") if blocks else None


def _worded(kind: str, attachment: Record, data: str) -> str:
    """With the heading by which the client says what it is."""
    if kind in ("instructions", "nested_memory"):
        files = as_dicts(attachment.get("files") or [attachment.get("content")])
        texts = (f"Contents of {file['path']}:\n\n{as_text(file.get('content'))}" for file in files if "path" in file)
        return "\n\n".join(texts) or data
    return _HEADINGS.get(kind, "").format(as_text(attachment.get("hookName")) or "A") + data


def is_from_person(row: Record) -> bool:
    """False where the client marks a row or a queued prompt as its own, or as another agent's."""
    source = as_dict(row.get("origin")).get("kind", "human")
    is_marked = row.get("isMeta") or row.get("promptSource") == "system" or row.get("rowSource") == "hook"
    return source in ("human", "user") and not is_marked


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("type", "base64")]
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif text := as_text(value):
        yield text


def own_answers(asked: Record, details: Record, result: str) -> list[str]:
    """What the person wrote in answer to the agent's questions, rather than chose from its options."""
    answers = [as_text(answer) for answer in as_dict(details.get("answers")).values()]
    answers += [as_text(as_dict(note).get("notes")) for note in as_dict(details.get("annotations")).values()]
    # If they broke off to talk it over, the answers so far are only in the result's text.
    answers += _EARLY_ANSWER.findall(result.partition("Questions asked")[2])
    questions = as_dicts(details.get("questions") or asked.get("questions"))
    labels = [as_text(option.get("label")) for question in questions for option in as_dicts(question.get("options"))]
    labels.sort(key=len, reverse=True)
    return list(dict.fromkeys(_without_choices(answer, labels).strip() for answer in answers))


def _without_choices(answer: str, labels: list[str]) -> str:
    while label := next((label for label in labels if label and f"{answer}, ".startswith(f"{label}, ")), None):
        answer = answer[len(label) + 2 :]
    return answer


class _Queued(Struct, eq=False):
    message: Message
    is_logged: bool = False
    """Whether a row or an attachment holds it too."""
    absorbed: float = 0


class Queue:
    """What was typed while the agent worked. Some versions log it only as it enters and leaves the queue."""

    def __init__(self) -> None:
        self._waiting: deque[_Queued] = deque(maxlen=_LONGEST_QUEUE)
        self._absorbed: deque[_Queued] = deque(maxlen=_LONGEST_QUEUE)

    def apply(self, record: Record) -> None:
        """`dequeue` begins a turn, `remove` hands an item to the running one, and `popAll` takes it back."""
        operation = record.get("operation")
        message = Message.of("user", blocks_of(record.get("content")), "injected")
        if operation == "enqueue":
            is_notice = message.prose.startswith('{"task_id"')
            self._waiting.append(_Queued(message if is_notice else authored(message.content)))
            return
        named = [item for item in self._waiting if not message.content or item.message.prose == message.prose]
        # The person's messages overtake notifications.
        if item := min(named, key=lambda item: not item.message.typed, default=None):
            self._waiting.remove(item)
            if operation == "remove" and (as_text(record.get("reason")) or "absorbed").startswith("absorbed"):
                item.absorbed = as_time(record.get("timestamp")) or 0
                self._absorbed.append(item)
        if operation == "popAll" and not message.content:
            self._waiting.clear()

    def logged(self, message: Message) -> None:
        for item in (*self._absorbed, *self._waiting):
            # A few words of the person's could also occur in a notification.
            typed = item.message.typed.strip()
            item.is_logged |= typed in message.typed if typed else item.message.prose.strip() in message.prose

    def take_unlogged(self, replied: float | None) -> list[Message]:
        """What was sent for a reply, though no row says so. An earlier reply's rows can be written after `remove`."""
        messages = []
        while self._absorbed and (replied is None or self._absorbed[0].absorbed <= replied):
            item = self._absorbed.popleft()
            if item.message.content and not (item.is_logged or _is_command(item.message.prose)):
                messages.append(item.message)
        return messages


def _is_command(text: str) -> bool:
    """The client keeps those to itself."""
    return text.startswith("/") and "/" not in text.split()[0][1:]
