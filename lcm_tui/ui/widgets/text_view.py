"""Text of any size. Lines are highlighted a block at a time, and only when they come into sight."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from itertools import accumulate

from textual.cache import LRUCache

from lcm_tui.ui.look.highlight import Body, Section, highlight
from lcm_tui.ui.look.lines import Line, mark, plain, wrap
from lcm_tui.ui.widgets.rows import Rows

_BLOCK = 50
_LONGEST_LINE = 1000


class TextView(Rows):
    has_cursor = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._sections: Sequence[Section] = ()
        self._texts: list[list[str]] = []
        self._starts = [0]
        self._needle = ""
        self._edition = 0
        self._blocks: LRUCache[tuple[int, int], list[Line]] = LRUCache(16)

    def set_sections(self, sections: Sequence[Section], needle: str = "", *, keep_place: bool = False) -> None:
        """Opens at the first line that holds `needle`."""
        self._sections = sections
        self._needle = next((line for line in needle.splitlines() if line.strip()), "")
        self._texts = [_split(s.text, self._needle) if isinstance(s, Body) else [plain(s)] for s in sections]
        self._starts = [0, *accumulate(map(len, self._texts))]
        self._edition += 1
        self._blocks.clear()
        if not keep_place:
            self.rewind()
            lines = enumerate(text for texts in self._texts for text in texts) if self._needle else ()
            if (found := next((index for index, text in lines if self._needle in text), None)) is not None:
                self.reveal(found)
        self.repaint()

    @property
    def count(self) -> int:
        return self._starts[-1]

    @property
    def text(self) -> str:
        return "\n".join(section.text if isinstance(section, Body) else plain(section) for section in self._sections)

    def key(self, index: int) -> Hashable:
        return self._edition, index

    def lay_out(self, index: int, width: int) -> list[Line]:
        number = bisect_right(self._starts, index) - 1
        section = self._sections[number]
        if not isinstance(section, Body):
            return wrap(mark(section, self._needle), width)
        block, offset = divmod(index - self._starts[number], _BLOCK)
        if (lines := self._blocks.get((number, block))) is None:
            texts = self._texts[number][block * _BLOCK : (block + 1) * _BLOCK]
            lines = self._blocks[number, block] = highlight(texts, section.language, section.words)
        return wrap(mark(lines[offset], self._needle), width)


def _split(text: str, needle: str) -> list[str]:
    """Into lines, with very long ones cut into pieces, though never through the needle."""
    pieces: list[str] = []
    for line in text.replace("\r\n", "\n").split("\n"):
        start = 0
        while len(line) - start > _LONGEST_LINE:
            end = start + _LONGEST_LINE
            found = line.find(needle, max(start + 1, end - len(needle) + 1), end + len(needle) - 1) if needle else -1
            end = found if found > 0 else end
            pieces.append(line[start:end])
            start = end
        pieces.append(line[start:])
    return pieces
