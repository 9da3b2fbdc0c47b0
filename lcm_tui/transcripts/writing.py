"""Writes the paths of a tree into sessions: the live one first, then branches and sub-agents as children."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import takewhile

from msgspec import structs

from lcm_tui.clients.authorship import typed_text
from lcm_tui.clients.reader import Compacted, Configured, Edited, Masked, Paid, Rewound, Said, Spent
from lcm_tui.core.events import Event, EventData, Lineage
from lcm_tui.core.messages import Message
from lcm_tui.core.meter import expected_scale
from lcm_tui.core.session_kind import SessionKind
from lcm_tui.engine import recorded
from lcm_tui.engine.session import Session
from lcm_tui.store import catalog, originals, requests
from lcm_tui.store.ledger import END, Ledger
from lcm_tui.transcripts.tree import BranchPoint, Node, Step, Tree, merged, settled, unstored_path

_RECORDS_IN_A_PIECE = 100
_TAG = re.compile(r"</?[\w-]+>")
_STEPS_FOR_BRANCHES = 50_000
_STEPS_FOR_EACH_RECORD = 4
"""A branch begins with a copy of its parent's steps. With very many, that would outgrow the file, so it is rationed."""


def write_tree(tree: Tree, root: Ledger, growing: bool) -> Iterator[int]:
    """Store what is new, piece by piece. After each it yields how many records that had, and others may store some."""
    allowance = _STEPS_FOR_BRANCHES + _STEPS_FOR_EACH_RECORD * len(tree.nodes)
    parents = {node.parent for node in tree.unstored}
    leaves = [tree.tip, *(node for node in tree.unstored if node not in parents)]
    for leaf in leaves * 2:  # The second round is for sub-agents that were started on a branch.
        path = unstored_path(leaf)
        if path and path[0].host and not path[0].host.place:
            continue
        if leaf is not tree.tip and all(isinstance(act, Rewound) for node in path for act in node.acts):
            continue
        for piece in _pieces(settled(path) if growing and path else path):
            session = _session_for(piece, root, END if leaf is tree.tip else allowance)
            head = session.ledger.head()
            allowance -= head.step if leaf is not tree.tip and piece[0] is path[0] else 0
            for step in merged(piece):
                head = _write(session, head, step, step.node.time or head.time)
                step.node.place = BranchPoint(session.ledger, head.step)
            _settle(piece, root, session.ledger)
            yield len(piece)
    tree.unstored = [node for node in tree.unstored if not node.place]


def _pieces(path: list[Node]) -> Iterator[list[Node]]:
    """Each but the first begins with a reply, so that none is parted. They leave out what is stored by their turn."""
    piece: list[Node] = []
    for node in path:
        if len(piece) >= _RECORDS_IN_A_PIECE and node.parent and (not node.reply or node.reply != node.parent.reply):
            yield piece
            piece = []
        if not node.place:
            piece.append(node)
    if piece:
        yield piece


def _session_for(path: list[Node], root: Ledger, most_copied: int) -> Session:
    first = path[0]
    before = first.parent or first.host
    assert before and before.place
    ledger, step = before.place
    if first.parent and not first.parent.continued:
        return Session(ledger)
    title = _title(path) or catalog.info(root).title
    lineage: Lineage = {
        "folder": catalog.info(root).folder,
        "relation": "branch" if first.parent else "subagent",
    }
    if first.parent and step <= most_copied:
        return Session(catalog.branch(ledger, step, catalog.new_info(title, SessionKind.RECORDED, **lineage)))
    settings = replace(Session(root).settings, system="", tools=[])
    lineage |= {"parent": ledger.id, "parent_step": step}
    return Session.create(root.store, settings, title, SessionKind.RECORDED, time=first.time, **lineage)


def _title(path: list[Node]) -> str:
    said = [act.message for node in path for act in node.acts if isinstance(act, Said)]
    if typed := next(filter(None, (message.typed for message in said)), ""):
        return typed
    first = next(filter(None, (message.prose for message in said)), "")
    return _TAG.sub(" ", typed_text(first) or first)


def _write(session: Session, head: Event, step: Step, time: float) -> Event:
    act, ledger = step.act, session.ledger
    if isinstance(act, Said):
        is_call = act.reply is not None and not step.resumes
        head = _write_call(ledger, head, act, time) if is_call else head
        entry = ledger.put_message(act.message, head.position + 1, head.step + 1)
        entry = structs.replace(entry, stand_in=stand_in) if (stand_in := act.stand_in) else entry
        return session.link(head, entry, act.usage if is_call else None, time, {})[1]
    if isinstance(act, Spent):
        recorded.record_late_usage(session, act.usage, time)
    elif isinstance(act, Paid):
        session.record("aside", time, reason="delegated", model=act.model, spent=[act.usage.as_list()])
    elif isinstance(act, Masked):
        recorded.record_masks(session, act.call_ids, time, act.saved)
    elif isinstance(act, Edited):
        positions = _positions(step.node, act.texts.keys())
        recorded.record_edits(session, {at: act.texts[number] for number, at in positions.items()}, time)
    elif isinstance(act, Configured):
        session.configure(time=time, system=act.system, tools=act.tools)
    elif isinstance(act, Compacted):
        _write_compaction(session, head, step.node, act, time)
    return ledger.head()


def _write_call(ledger: Ledger, head: Event, reply: Said, time: float) -> Event:
    data: EventData = {"model": reply.model} if reply.model else {}
    if reply.request and (sent := reply.request()):
        data["request"] = requests.put(ledger.store, sent)
    if reply.also:
        data["also"] = [(model, usage.as_list()) for model, usage in reply.also]
    meter = head.meter
    if meter.scale == 1 and meter.pending >= meter.base and not meter.unseen:
        scale = expected_scale(reply.model)
        meter = structs.replace(meter, scale=scale, tokens=round(meter.base * scale))
    call = Event(head.step + 1, "call", time, head.position, head.layout_key, meter, data)
    ledger.put_event(call)
    return call


def _write_compaction(session: Session, head: Event, node: Node, act: Compacted, time: float) -> None:
    last = head.position if act.kept_from is None else _position_before(node, act.kept_from, act.kept_records)
    last = min(last, head.position)
    first = None if act.first is None else _position_before(node, act.first) + 1
    kept = recorded.positions_saying(session, act.kept_texts)
    kept += sorted({position for position in _positions(node, act.kept_records).values() if position <= last})
    cost: EventData = {"model": act.model, "spent": [usage.as_list() for usage in act.spent]} if act.spent else {}
    recorded.record_compaction(session, last, act.summary, kept, time, first=first, frame=act.frame, data=cost)
    if act.summary and last < (first or 1):
        # The file lacks all that the summary stands for, so it cannot be a node.
        text = act.frame.around(act.summary) if act.frame else act.summary
        session.append(Message.of("user", text, "injected"), time=time)


def _stored_before(node: Node) -> Iterator[tuple[int, BranchPoint]]:
    """The records of its path, newest first. One that was merged into another has no place yet."""
    before = node.parent
    while before:
        if before.place:
            yield before.number, before.place
        before = before.parent


def _position(place: BranchPoint) -> int:
    return place.ledger.event(place.step).position


def _position_before(node: Node, record: int, kept: Collection[int] = ()) -> int:
    places = (place for number, place in _stored_before(node) if number < record and number not in kept)
    return next(map(_position, places), 0)


def _positions(node: Node, records: Collection[int]) -> dict[int, int]:
    """Of those records that lie on the node's path."""
    oldest = min(records, default=node.number)
    near = takewhile(lambda stored: stored[0] >= oldest, _stored_before(node))
    return {number: position for number, place in near if number in records and (position := _position(place))}


def _settle(path: list[Node], root: Ledger, ledger: Ledger) -> None:
    """A record that was merged into an earlier one takes the step reached by then."""
    before = path[0].parent
    steps = [before.place.step if before and before.place else 1]
    for node in path:
        steps.append(max(steps[-1], node.place.step if node.place else 0))
    for node, step in zip(path, steps[1:], strict=True):
        node.settle(BranchPoint(ledger, step))
    originals.place(root, ledger, [node.number for node in path], steps[1:])
