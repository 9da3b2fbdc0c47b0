"""Reads an agent's log at a compaction, and makes the note or the plugin's plan."""

import os
import re
import time
from contextlib import ExitStack, closing, suppress
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from lcm_tui.analysis.note import MAX_CHARS, WORDS, Handover, gather_since_last_time, note_from
from lcm_tui.core.errors import LcmError, StoreError
from lcm_tui.core.strings import sendable
from lcm_tui.core.tokens import text_tokens
from lcm_tui.engine.leaves import agents_own_view, standing_leaves
from lcm_tui.hooks.plan import NoteQuote, Plan, new_id
from lcm_tui.store import catalog, originals
from lcm_tui.store.database import Store
from lcm_tui.store.ledger import Ledger
from lcm_tui.text.composed import Leaf, inert, note_in, with_stand_ins
from lcm_tui.text.kept_words import GAP, written
from lcm_tui.transcripts.importer import import_file

_PATIENCE = 1.5
"""Seconds to wait for another process that is writing to the store."""
_LOG_LAG, _LOG_TAIL = 3, 8_000_000
_LEAVES_SHARE, _MOST_LEAF_TOKENS = 0.15, 30_000
"""Of the size at which the client compacts."""
_NOTE_CHARS_PER_TOKEN, _MOST_NOTE_CHARS = 0.15, 24_000


class ImportedLog(NamedTuple):
    ledger: Ledger
    """Has all that the log has."""
    stored: Ledger
    """Has the person's pins, strikes and edits. It is the same, unless the store could not be written."""

    def note(self, max_chars: int, everything: bool) -> Handover:
        prompt = None if everything else agents_own_view(self.ledger)
        return note_from(gather_since_last_time(self.ledger), self.stored, prompt, max_chars)


def wait_for(log: Path, row: str) -> None:
    """A client may call its plugin before it has written its newest row."""
    deadline = time.monotonic() + _LOG_LAG
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError), log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL))
            if row.encode() in file.read():
                return
        time.sleep(0.02)
    raise LcmError("The client had not written its last message to its log.")


def read(store_path: Path, log: Path, cleanup: ExitStack) -> ImportedLog:
    store = cleanup.enter_context(closing(Store(store_path, patience=_PATIENCE)))
    with suppress(StoreError):
        ledger = catalog.find(store, import_file(store, log).session)
        return ImportedLog(ledger, ledger)
    from tempfile import TemporaryDirectory

    store.wait_at_most(0)
    scratch = cleanup.enter_context(closing(Store(Path(cleanup.enter_context(TemporaryDirectory()), "lcm.db"))))
    ledger = catalog.find(scratch, import_file(scratch, log).session)
    known = originals.paths(store).get(Path(os.path.realpath(log)))
    return ImportedLog(ledger, catalog.find(store, known) if known else ledger)


def plan_of(reading: ImportedLog, wrapper: str) -> Plan:
    ledger, settings = reading.ledger, reading.ledger.layout(reading.ledger.head()).settings
    size = settings.compacts_at or settings.limit
    note = reading.note(min(_MOST_NOTE_CHARS, max(MAX_CHARS, int(size * _NOTE_CHARS_PER_TOKEN))), everything=True)
    stand_ins = dict.fromkeys(note.struck, GAP)
    for sentence in (*note.held, *(sentence for sentence in note.words if sentence.is_rule)):
        stand_ins[sentence.text] = "[the user's words" + f" in #{sentence.position}" * (sentence.kind != "added") + "]"

    view, stored = agents_own_view(ledger), agents_own_view(reading.stored)
    earlier = [
        Leaf(id or new_id(ledger.entry(first).id), first, last, with_stand_ins(_bare(text, wrapper), stand_ins))
        for id, first, last, text in standing_leaves(stored if stored.summaries == view.summaries else view)
    ]
    room = min(_MOST_LEAF_TOKENS, int(size * _LEAVES_SHARE))
    # How much would be left after condensing none of the leaves, the first, the first two, and so on.
    left = list(accumulate((text_tokens(leaf.text) for leaf in reversed(earlier)), initial=0))[::-1]
    to_condense = 0 if left[0] <= room else next(count for count, rest in enumerate(left) if rest <= room // 2)
    if left[0] > 2 * room:
        # Condensing keeps failing. So the client's summary takes them all in, as it would without us.
        earlier, to_condense = [], 0

    first = earlier[-1].last + 1 if earlier else 1
    ids = [new_id(entry.id) for position in (1, first) for entry in ledger.entries(position, position)]
    quotes = []
    for _, group in groupby(note.words, lambda sentence: sentence.position):
        sentences = list(group)
        quotes.append(NoteQuote([sentence.text for sentence in sentences], inert(sendable(written(sentences)))))
    return Plan(
        earlier=earlier,
        newest=Leaf("".join(ids[1:]), first, 0, ""),
        to_condense=to_condense,
        is_condensing=bool(to_condense),
        condensed_id="".join(ids[:1]),
        condensed_words=room // 5,
        note=note.body,
        last_note="".join(note_in(summary.text) for summary in view.summaries),
        state=note.state,
        quotes=quotes,
        quotes_heading=WORDS,
        stand_ins=stand_ins,
        struck=note.struck,
        has_all_words=not note.left_out,
    )


def _bare(summary: str, wrapper: str) -> str:
    """Without the client's words around it, which tell the agent what to do next."""
    return sendable(re.sub(wrapper, "", summary))
