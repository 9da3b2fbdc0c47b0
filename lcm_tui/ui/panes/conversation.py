"""Every original message, with those that have left the prompt dimmed."""

import re
from collections.abc import Hashable, Iterator

from textual.cache import LRUCache

from lcm_tui.core.events import Entry
from lcm_tui.core.messages import THINKING, Message
from lcm_tui.core.strings import compact_number, counted
from lcm_tui.engine.prompt.view import stand_in_for
from lcm_tui.present.clock import clock_of
from lcm_tui.present.kinds import SPEAKERS
from lcm_tui.present.shapes import pictureless
from lcm_tui.ui.look.highlight import Body, highlight, markdown, prose_line, rendered, unmarked
from lcm_tui.ui.look.labels import SHORT_FORMS, block_gist, child_label, compaction_label, compaction_sign, typed_beside
from lcm_tui.ui.look.lines import MATCH, Line, fit, joined, mark, spread, width_of, wrap
from lcm_tui.ui.panes.base import Pane
from lcm_tui.ui.scene import OpenSession, Scene, Select
from lcm_tui.ui.widgets.rows import Rows

_BRIEF_LINES = {"human": 4, "agent": 2, "injected": 1, "tool": 1}
_PENDING = {
    "agent": ("agent", "agent", ""),
    "thinking": ("agent", "agent", "italic dim"),
    "queued": ("you", "human", "dim"),
    "stopped": ("", "warn", "warn"),
    "error": ("error", "bad", "bad"),
    "output": ("  ↳", "tool", "dim"),
    "working": ("", "", "good"),
    "done": ("", "", "dim"),
    "failed": ("", "", "bad"),
}
_FULL_LINES = 300
_MOST_BLOCKS = 12
_TOKENS = _TIME = 6
_SPEAKER = 7
_LONGEST_LEAD_IN = 24
_LINE_MARKS = re.compile(r"^(?:#{2,6} |```\w*$)", re.MULTILINE)


class ConversationPane(Pane, Rows):
    keys = (("⏎", "read"), ("W", "why?"), ("g", "what the model saw"), ("p", "pin"))
    empty = "Messages will appear here."

    def __init__(self, scene: Scene, id: str) -> None:
        super().__init__(scene, id)
        self.at_end = True
        self.is_brief = True
        self._pending: list[tuple[str, str]] = []
        self._bodies: LRUCache[Hashable, tuple[Entry, list[Line]]] = LRUCache(400)
        self._tokens: LRUCache[int, int] = LRUCache(400)

    def update(self, previous: Scene | None) -> None:
        scene = self.scene
        self.cursor = scene.selection.position - 1 if isinstance(scene.selection, Entry) else None
        if scene.reply and (previous is None or previous.reply != scene.reply) and not scene.span:
            self.at_end = True
        elif scene.span and (previous is None or scene.selection != previous.selection):
            self.reveal(self.cursor if self.cursor is not None else scene.span[0] - 1)
        elif previous and (scene.view.step != previous.view.step or previous.span) and not scene.span:
            self.at_end = self.at_end or previous.span is not None or scene.view.step < previous.view.step

    def toggle_brief(self) -> None:
        self.is_brief = not self.is_brief
        if self.cursor is not None:
            self.reveal(self.cursor)
        self.repaint()

    def set_pending(self, pending: list[tuple[str, str]]) -> None:
        """(origin, text) of what is not a message yet: a reply that streams, queued requests, an error."""
        if pending != self._pending:
            self._pending = pending
            self.repaint()

    @property
    def _messages(self) -> int:
        return self.scene.view.position + bool(self.scene.reply)

    @property
    def count(self) -> int:
        return self._messages + len(self._pending)

    def can_rest_on(self, index: int) -> bool:
        return index < self._messages

    def key(self, index: int) -> Hashable:
        view = self.scene.view
        if index >= self._messages:
            return self._pending[index - self._messages], self._digits
        stand_in = view.layout.stand_ins.get(index + 1)
        children = len(self.scene.overview.children.get(index + 1, ()))
        look = (
            clock_of(view.ledger).is_known,
            self._digits,
            self.is_brief,
            index == view.position,
            index + 1 in self.scene.overview.correction_at,
            self.scene.needle,
            self._size_label(index + 1),
        )
        return index, self._signs(index + 1), look, stand_in, children, tuple(self._dividers(index + 1))

    def _dividers(self, position: int) -> list[tuple[int, bool, str, str]]:
        """Each compaction just after a message: its step, whether it was undone, what it lost, and in which tone."""
        overview = self.scene.overview
        events = overview.compactions_after.get(position, ())
        shown = (event for event in events if event.step <= self.scene.view.step)
        return [(event.step, event.step in overview.undone, *overview.loss_at(event)) for event in shown]

    def _divider_lines(self, step: int, is_undone: bool, loss: str, tone: str, margin: int, width: int) -> list[Line]:
        ledger = self.scene.view.ledger
        event = ledger.event(step)
        said = joined([compaction_label(event, is_undone), [(clock_of(ledger).short(event), "dim")]])
        head: Line = [("━" * (margin - 3), "summary/60"), (f" {compaction_sign(event)} ", "summary"), *said, (" ", "")]
        lines = [[*head, ("━" * (width - width_of(head)), "summary/60")]]
        is_worth_saying = loss and (tone != "dim" or not self.scene.view.layout.session_kind.is_ours)
        return lines + (wrap([(" " * margin + loss, tone)], width, margin) if is_worth_saying else [])

    def _size_label(self, position: int) -> str:
        if (tokens := self._tokens.get(position)) is None:
            tokens = self._tokens[position] = self.scene.view.ledger.entry(position).tokens
        return compact_number(self.scene.view.scaled(tokens))

    @property
    def _digits(self) -> int:
        return max(3, len(str(self.scene.view.position)))

    def _signs(self, position: int) -> tuple[bool, bool, str]:
        """Whether it is in the selected span, whether it has left the prompt, and how it is held in it."""
        view, span = self.scene.view, self.scene.span
        quoted = next((quote.kind for quote in view.layout.quotes if quote.position == position), "")
        held = "pin" if position in view.layout.pins else quoted
        return span is not None and span[0] <= position <= span[1], not held and bool(view.covering(position)), held

    def lay_out(self, index: int, width: int) -> list[Line]:
        view, margin = self.scene.view, self._digits + 3 + _SPEAKER
        if index >= self._messages:
            return self._pending_lines(*self._pending[index - self._messages], margin, width)
        lit, gone, held = self._signs(index + 1)
        clock = clock_of(view.ledger)
        beside_facts = width - margin - _TOKENS - _TIME * clock.is_known
        entry, body = self._body(index + 1, beside_facts, width - margin)
        if gone:
            faded = "dim" if lit or entry.origin == "human" else "faded"
            body = [[(text, words if words == MATCH else faded) for text, words in line] for line in body]
        if stand_in := stand_in_for(view.layout, entry):
            body = [[(f"{SHORT_FORMS.get(stand_in.kind, stand_in.kind)} ", "warn"), *body[0]], *body[1:]]
        children = self.scene.overview.children.get(entry.position, [])
        body = body + [child_label(child)[0] for child in children[:_MOST_BLOCKS]]
        body += [[("✗ likely a correction; W says why", "bad")]] * (entry.position in self.scene.overview.correction_at)
        gutter = ("┃", "selected") if lit else ("░", "faint") if gone else (" ", "")
        speaker = "  ↳" if entry.origin == "tool" else SPEAKERS[entry.origin]
        head: Line = [
            gutter,
            (f"{entry.position:>{self._digits}}", "faint"),
            ("◆", "pin" if held == "pin" else "human") if held else (" ", ""),
            (f" {speaker:<{_SPEAKER}}", entry.origin if gone else f"bold {entry.origin}"),
        ]
        facts: Line = [(self._size_label(index + 1), "faint" if gone or entry.tokens < 1000 else "dim")]
        if time := clock.short(view.ledger.event(entry.step)):
            facts.append((f" {time}", "dim" if entry.origin == "human" else "faint"))
        first, *rest = body
        lines = [spread(head + first, facts, width), *([gutter, (" " * (margin - 1), ""), *line] for line in rest)]
        if entry == self.scene.reply:
            said = " given the prompt above, the model wrote "
            before, after = "╌" * (margin - 1), "╌" * (width - margin - len(said))
            lines.insert(0, [(before, "selected/50"), (said, "selected"), (after, "selected/50")])
        if not self.is_brief and entry.origin in ("human", "agent") and not entry.calls:
            lines.append([gutter])
        return lines + [line for at in self._dividers(index + 1) for line in self._divider_lines(*at, margin, width)]

    def _body(self, position: int, width: int, whole_width: int) -> tuple[Entry, list[Line]]:
        key = (position, width, whole_width, self.is_brief, self.scene.needle)
        if (found := self._bodies.get(key)) is None:
            [(entry, message)] = pictureless(self.scene.view.ledger).originals(position, position)
            brief = self.is_brief or entry.origin == "injected"
            most = _BRIEF_LINES[entry.origin] if brief else _FULL_LINES
            found = self._bodies[key] = entry, _message_lines(message, width, whole_width, most, self.scene.needle)
        return found

    def _pending_lines(self, origin: str, text: str, margin: int, width: int) -> list[Line]:
        speaker, colour, words = _PENDING[origin]
        room = width - margin - _TOKENS - _TIME
        cut = max(0, len(text) - self._extent[0] * self._extent[1])
        tail = text[cut:] + ("▌" if speaker == "agent" else "")
        if origin == "agent":
            lines = _reply_lines("```\n" * (text.count("```", 0, cut) % 2) + tail, room, width - margin)
        elif origin == "output":
            lines = [fit([(line, words)], room) for line in tail.split("\n")]
        else:
            lines = _prose_lines(tail, room, _FULL_LINES, words)
        first, *rest = lines or [[]]
        head: Line = [(" " * (margin - _SPEAKER), ""), (speaker.ljust(_SPEAKER), f"bold {colour}")]
        return [head + first, *([(" " * margin, ""), *line] for line in rest)]

    def moved_to(self, index: int) -> None:
        self.ask(Select(self.scene.view.ledger.entry(index + 1)))

    def entered(self, index: int) -> None:
        if children := self.scene.overview.children.get(index + 1):
            self.ask(OpenSession([child.id for child in children]))
        else:
            self.ask(Select(self.scene.view.ledger.entry(index + 1), enter=True))


def _reply_lines(text: str, width: int, whole_width: int) -> list[Line]:
    """Only its first line stands beside the tokens and the time, so one that is too long for that starts below them."""
    lines = rendered(text, whole_width)
    return [[], *lines] if lines and width_of(lines[0]) > width else lines


def _message_lines(message: Message, width: int, whole_width: int, most: int, needle: str) -> list[Line]:
    blocks = [block for block in message.content if block["type"] not in THINKING] or message.content
    typed = typed_beside(message)
    lines = wrap(mark(typed, needle), width)[: _BRIEF_LINES["human"]] if typed else []
    for block in blocks[:_MOST_BLOCKS]:
        if block["type"] == "text" and message.origin == "agent" and most == _FULL_LINES:
            reply = _reply_lines(block["text"][: width * most], width, whole_width)
            lines += [mark(line, needle) for line in reply[:most]]
            if len(reply) > most or len(block["text"]) > width * most:
                lines.append([("… press enter on it for the rest", "faint")])
        elif block["type"] == "text":
            words = "dim" if message.origin == "injected" else ""
            lines += _prose_lines(block["text"], width, most, words, needle, is_reply=message.origin == "agent")
        else:
            lines.append(fit(mark(block_gist(block), needle), width))
    if len(blocks) > _MOST_BLOCKS:
        lines.append([(f"and {counted(len(blocks) - _MOST_BLOCKS, 'more block')}", "faint")])
    return lines or [[("(empty)", "faint")]]


def _prose_lines(text: str, width: int, most: int, words: str, needle: str = "", is_reply: bool = False) -> list[Line]:
    brief = most < _FULL_LINES
    if brief and needle and (found := text.find(needle)) > 0 and found + len(needle) > width * most * 3 // 4:
        text = "… " + text[text.rfind(" ", max(0, found - _LONGEST_LEAD_IN), found) + 1 or found :]
    head = text[: max(width, 20) * (most + 1) * 2].strip()
    if brief:
        # A reply loses its marks of Markdown, unless they are searched for. What others wrote stays as it is.
        is_plain = is_reply and not any(sign in needle for sign in "*`#")
        line = unmarked(_run_on(_LINE_MARKS.sub("", head))) if is_plain else prose_line(_run_on(head), words)
        lines = wrap(mark(line, needle), width, 0)
    else:
        lines = [piece for line in _styled(head, words, most) for piece in wrap(mark(line, needle), width)]
    if len(lines) > most:
        lines[most - 1 :] = [fit([*lines[most - 1], (" …", "faint")], width)]
    return lines if head else []


def _run_on(text: str) -> str:
    return " ".join(text.split())


def _styled(text: str, words: str, most: int) -> Iterator[Line]:
    for section in markdown(text, words):
        if isinstance(section, Body):
            yield from highlight(section.text.split("\n")[: most + 1], *section[1:])
        else:
            yield section
