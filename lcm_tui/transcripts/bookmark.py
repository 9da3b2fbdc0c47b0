"""What one import of a file leaves for the next, so that a log which has grown is not read again from its start."""

import json
from array import array
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from lcm_tui import __version__
from lcm_tui.clients.sources.opening import Stamp
from lcm_tui.transcripts.transcript import Earlier, Restart, Totals


class Bookmark(NamedTuple):
    stamp: Stamp
    size: int
    edges: str
    is_settled: bool
    """Whether all of the file is stored, and it has no sub-agents that could still change."""
    unstored: list[int]
    """The numbers of the records that were held back."""
    placement: int
    """All that holds a record since the restart was placed after this one."""
    earlier: Earlier | None

    def pack(self) -> bytes:
        earlier = self.earlier and [
            self.earlier.format,
            self.earlier.restart,
            self.earlier.end,
            vars(self.earlier.totals),
        ]
        keys = self.earlier.keys.tobytes() if self.earlier else b""
        return json.dumps([__version__, *self[:-1], earlier]).encode() + b"\n" + keys

    @classmethod
    def unpack(cls, data: bytes) -> "Bookmark | None":
        """None if another release wrote it, or if it is damaged."""
        with suppress(ValueError, TypeError, KeyError):
            head, _, keys = data.partition(b"\n")
            version, stamp, size, edges, is_settled, unstored, placement, earlier = json.loads(head)
            if earlier:
                format, restart, end, totals = earlier
                totals["unknown"] = Counter(totals["unknown"])
                earlier = Earlier(format, Restart(*restart), array("q", keys), end, Totals(**totals))
            if version == __version__:
                return cls(Stamp(*stamp), size, edges, is_settled, unstored, placement, earlier)
        return None
