"""A file's records as a tree in which every fork is a real branch.

Parallel tool calls look like forks in a file. So records are gathered into turns (a message with the further parts,
results and attachments that belong to it), and a turn's child always follows the whole of it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from lcm_tui.clients.reader import ROOT, Act, Compacted, Edited, Paid, Reading, Said, Spent
from lcm_tui.core.messages import THINKING, Message
from lcm_tui.store.ledger import Ledger


class BranchPoint(NamedTuple):
    ledger: Ledger
    step: int


class Node(Struct, eq=False):
    number: int
    parent: "Node | None"
    acts: Sequence[Act] = ()
    """Dropped once they are stored."""
    time: float | None = None
    reply: str | None = None
    """The newest reply up to here."""
    unanswered: int = 0
    """How many of that reply's calls have no result yet."""
    host: "Node | None" = None
    """For a sub-agent's first record, the record that started it."""
    place: BranchPoint | None = None
    continued: bool = False
    """Whether a child is stored, so that another child has to branch off."""

    def settle(self, place: BranchPoint) -> None:
        self.place, self.acts = place, ()
        if self.parent:
            self.parent.continued = True


class _Turn(Struct):
    last: Node
    followed: bool = False


class Tree:
    def __init__(self, spawns: dict[str, int]) -> None:
        self.root = Node(0, None)
        self.nodes: dict[int, Node] = {}
        self.unstored: list[Node] = []
        self._spawns = spawns
        self._turns = {ROOT: _Turn(self.root)}
        self.keys = self._turns.keys()
        self._newest = dict.fromkeys([False, True], self._turns[ROOT])
        """The newest turn of the session itself, and of a sub-agent in its file."""

    @property
    def tip(self) -> Node:
        """The end of the live path."""
        return self._newest[False].last

    @property
    def last_stored(self) -> Node:
        """Of the live path; the root if there is none."""
        node = self.tip
        while node.parent and not node.place:
            node = node.parent
        return node

    def paths(self) -> Iterator[list[Node]]:
        """The live one, then the part of each other that no earlier one has."""
        parents, seen = {node.parent for node in self.nodes.values()}, {self.root}
        for leaf in [self.tip, *(node for node in self.nodes.values() if node not in parents and node is not self.tip)]:
            path: list[Node] = []
            node: Node | None = leaf
            while node and node not in seen:
                seen.add(node)
                path.append(node)
                node = node.parent
            yield path[::-1]

    def add(self, number: int, reading: Reading) -> None:
        newest = self._newest[reading.aside]
        turn = newest if reading.parent is None else self._turns.get(reading.parent, newest)
        if reading.acts:
            act = reading.acts[0]
            if reading.aside and turn.last is self.root:
                turn = self._newest[True] = _Turn(self._node(number, None, reading))
                task = act.message.prose if isinstance(act, Said) else ""
                turn.last.host = self.nodes.get(self._spawns.get(task, 0), self.tip)
            elif _belongs_to_reply(act, turn.last) or (reading.attached and not turn.followed and turn.last.number):
                turn = newest if turn.followed else turn
                turn.last = self._node(number, turn.last, reading)
            else:
                turn.followed = True
                turn = self._newest[reading.aside] = _Turn(self._node(number, turn.last, reading))
        if reading.key:
            self._turns[reading.key] = turn

    def _node(self, number: int, parent: Node | None, reading: Reading) -> Node:
        node = self.nodes[number] = Node(number, parent, reading.acts, reading.time)
        if parent:
            node.reply, node.unanswered = parent.reply, parent.unanswered
        for act in reading.acts:
            if isinstance(act, Said):
                if act.reply and act.reply != node.reply:
                    node.reply, node.unanswered = act.reply, 0
                for block in act.message.content:
                    node.unanswered += (block["type"] == "tool_use") - (block["type"] == "tool_result")
        self.unstored.append(node)
        return node


def _belongs_to_reply(act: Act, parent: Node) -> bool:
    if not isinstance(act, Said):
        return isinstance(act, Spent)
    if act.reply is not None:
        return act.reply == parent.reply
    return act.message.origin == "tool" or bool(act.message.tool_counts[1])


def unstored_path(leaf: Node) -> list[Node]:
    """The nodes down to `leaf` that no session holds yet."""
    path = []
    node: Node | None = leaf
    while node and not node.place:
        path.append(node)
        node = node.parent
    return path[::-1]


class Step(Struct):
    node: Node
    act: Act
    resumes: bool = False
    """Whether it is the rest of a reply whose beginning is already stored."""


def merged(path: list[Node]) -> list[Step]:
    """Each reply whole, at the place of its first part, and ahead of its results."""
    stored = path[0].parent.reply if path[0].parent else None
    steps: list[Step] = []
    reply: Step | None = None
    paid: dict[int, Step] = {}
    for node in path:
        for act in node.acts:
            so_far = reply.act if reply and isinstance(reply.act, Said) else None
            if reply and so_far and isinstance(act, Spent) and not reply.resumes:
                reply.act = so_far if so_far.usage else replace(so_far, usage=act.usage)
            elif reply and so_far and isinstance(act, Said) and act.reply == so_far.reply:
                reply.act = _joined(so_far, act)
            elif reply and so_far and reply.resumes and _answers_another(act, so_far):
                steps.insert(steps.index(reply), Step(node, act))
            elif isinstance(act, Said) and act.reply:
                steps.append(reply := Step(node, act, act.reply == stored))
            elif isinstance(act, Paid) and act.usage.id and (same := paid.get(act.usage.id)):
                same.act = act
            elif isinstance(act, Paid):
                paid[act.usage.id] = Step(node, act)
                steps.append(paid[act.usage.id])
            elif isinstance(act, Edited) and steps and isinstance(earlier := steps[-1].act, Edited):
                steps[-1] = Step(node, Edited({**earlier.texts, **act.texts}))
            elif reply and so_far and isinstance(act, Compacted) and _wrote(reply, so_far, act):
                steps.pop(next(at for at in reversed(range(len(steps))) if steps[at] is reply))
                steps.append(Step(node, replace(act, usage=so_far.usage)))
                reply = None
            else:
                steps.append(Step(node, act))
                reply = None if isinstance(act, Compacted) else reply
    return steps


def settled(path: list[Node]) -> list[Node]:
    """A growing path without the end that is better stored together with what comes next."""
    end = len(path)
    while end and all(map(_has_more_to_come, path[end - 1].acts[-1:])):
        end -= 1
    stored = path[0].parent if end else None
    if not stored or stored.unanswered <= 0 or path[end - 1].reply != stored.reply:
        return path[:end]
    # More of a reply must not come between its stored calls and their results.
    owed, held_from, held_calls = stored.unanswered, None, set[str]()
    for index, node in enumerate(path[:end]):
        for act in node.acts:
            if isinstance(act, Said):
                if act.message.origin == "human":
                    return path[:end]
                held_from = index if held_from is None and act.reply else held_from
                held_calls.update(call["id"] for call in act.message.blocks("tool_use"))
                owed -= sum(result["tool_use_id"] not in held_calls for result in act.message.blocks("tool_result"))
    return path[: held_from if owed > 0 and held_from is not None else end]


def _joined(first: Said, more: Said) -> Said:
    """Every part repeats the usage, though early ones may count only the start of the stream."""
    usage = max(filter(None, [more.usage, first.usage]), key=lambda usage: usage.output, default=None)
    message = Message("assistant", first.message.content + more.message.content, "agent")
    if more.also:
        return replace(first, message=message, usage=more.usage, also=more.also)
    return replace(first, message=message, usage=usage)


def _wrote(step: Step, reply: Said, compaction: Compacted) -> bool:
    if not compaction.follows_its_reply or step.resumes or reply.message.blocks("tool_use"):
        return False
    text = reply.message.prose.strip()
    return bool(text) and compaction.summary.strip().endswith(f"\n{text}")


def _answers_another(act: Act, reply: Said) -> bool:
    results = act.message.blocks("tool_result") if isinstance(act, Said) else []
    return bool(results) and all(call["id"] != results[0]["tool_use_id"] for call in reply.message.blocks("tool_use"))


def _has_more_to_come(act: Act) -> bool:
    if not isinstance(act, Said):
        return False
    content = act.message.content
    return act.is_streaming or (bool(content) and all(block["type"] in THINKING for block in content))
