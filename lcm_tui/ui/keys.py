"""Every action of the session screen. Bindings, the palette and the help are all made from this table."""

from typing import NamedTuple


class Key(NamedTuple):
    keys: str
    """Textual's names, separated by commas; empty if only the palette has it."""
    shown: str
    action: str
    """`controller.method`, as in `SessionScreen.action_do`."""
    title: str


GROUPS: dict[str, list[Key]] = {
    "Time": [
        Key("space", "space", "player.toggle", "Play, pause, or continue from a breakpoint"),
        Key("left", "←", "player.back", "Step back"),
        Key("right", "→", "player.forward", "Step forward"),
        Key("left_square_bracket", "[", "player.previous_compaction", "Previous compaction"),
        Key("right_square_bracket", "]", "player.next_compaction", "Next compaction"),
        Key("left_curly_bracket", "{", "player.first", "First step"),
        Key("right_curly_bracket", "}", "player.last", "Newest step"),
        Key("plus,equals_sign", "+", "player.faster", "Play faster"),
        Key("minus", "-", "player.slower", "Play slower"),
        Key("b", "b", "player.set_breakpoints", "Breakpoints"),
        Key("s", "s", "player.step_over", "From a breakpoint, run to the next model call"),
    ],
    "Look": [
        Key("slash", "/", "finder.search", "Search every message"),
        Key("n", "n", "finder.next_hit", "Next search hit"),
        Key("N", "N", "finder.previous_hit", "Previous search hit"),
        Key("t", "t", "finder.trace", "Trace a text: why did it forget?"),
        Key("a", "a", "finder.audit", "Audit what a summary lost"),
        Key("d", "d", "finder.diff", "Diff the prompt"),
        Key("m", "m", "finder.mark_step", "Mark this step to diff from"),
        Key("z", "z", "finder.toggle_brief", "Show messages in brief or in full"),
        Key("y", "y", "finder.copy", "Copy to the clipboard"),
        Key("escape", "esc", "finder.escape", "Clear the selection, or go back"),
    ],
    "Steer": [
        Key("c", "c", "steering.compact", "Compact now"),
        Key("C", "C", "steering.preview", "Compact with a focus and a preview"),
        Key("v", "v", "steering.mark_range", "Start a range to compact"),
        Key("u", "u", "steering.undo", "Undo the last compaction or edit"),
        Key("x", "x", "steering.unfold", "Unfold a summary into the prompt"),
        Key("e", "e", "steering.edit", "Edit a summary"),
        Key("r", "r", "steering.redo", "Redo a summary"),
        Key("R", "R", "steering.redo_all", "Redo all fallbacks and stale summaries"),
        Key("p", "p", "steering.pin", "Pin or unpin a message"),
    ],
    "Session": [
        Key("i", "i", "chat.focus", "Type a message"),
        Key("ctrl+c", "ctrl+c", "chat.stop", "Stop the agent"),
        Key("ctrl+r", "ctrl+r", "chat.retry", "Retry, or carry on"),
        Key("f3", "F3", "sessions.toggle_plan", "Plan mode on or off"),
        Key("f2", "F2", "sessions.small_window", "Use the small-window preset"),
        Key("comma,f4", ",", "sessions.settings", "Settings: window, model, system prompt"),
        Key("f", "f", "sessions.fork", "Fork from this step, and carry on live"),
        Key("L", "L", "sessions.replay", "Replay under LCM or another strategy"),
        Key("K", "K", "sessions.compare", "Compare strategies"),
        Key("o", "o", "sessions.pick", "Open another session"),
        Key("T", "T", "sessions.toggle_theme", "Light or dark"),
        Key("question_mark,f1", "?", "sessions.help", "Help"),
        Key("q", "q", "sessions.quit", "Quit"),
    ],
}
KEYS = [key for group in GROUPS.values() for key in group]

PANE_KEYS = {
    "chat": "1", "dag": "2", "prompt": "3", "detail": "4", "loss": "5", "trace": "",
    "diff": "6", "budget": "7", "request": "8", "events": "9", "work": "0",
}  # fmt: skip
