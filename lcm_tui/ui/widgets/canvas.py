"""A widget that draws whole lines itself, and sends the terminal only those that changed."""

from functools import lru_cache

from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from lcm_tui.ui.look.lines import Line, Span, fit, spread, to_strip, wrap
from lcm_tui.ui.work import Failed, Guarded


@lru_cache(maxsize=4096)
def _strip(line: tuple[Span, ...], width: int, dark: bool, ground: str, edge: str) -> Strip:
    return to_strip([*fit(list(line), width - 1), (edge, "line")] if edge else list(line), width, dark, ground)


class Canvas(Guarded, Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._strips: list[Strip] = []
        self._painted_for: object = None
        self._extent = (0, 0)
        self._is_dark = True

    def paint(self, width: int, height: int) -> list[Strip]:
        return [self.strip(line, width) for line in self.draw(width, height)]

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def strip(self, line: Line, width: int, ground: str = "background", edge: str = "") -> Strip:
        """`edge` takes the last cell."""
        return _strip(tuple(line), width, self._is_dark, ground, edge)

    def repaint(self) -> None:
        width, height = self._extent
        if self._painted_for is None or not self.is_on_screen:
            self._painted_for = None
            self.refresh()
            return
        old, self._strips = self._strips, self._paint_all(width, height)
        changed = [y for y in range(height) if old[y] is not self._strips[y]]
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def on_focus(self) -> None:
        self.call_later(self.repaint)

    def on_blur(self) -> None:
        self.call_later(self.repaint)

    def render_lines(self, crop: Region) -> list[Strip]:
        self._extent = self.size
        if (conditions := (self._extent, self.app.theme)) != self._painted_for:
            self._painted_for, self._strips = conditions, self._paint_all(*self._extent)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self._extent[0])

    def _paint_all(self, width: int, height: int) -> list[Strip]:
        self._is_dark = self.app.current_theme.dark
        try:
            strips = self.paint(width, height)[:height] if width > 0 and height > 0 else []
        except Exception as error:
            # Raised from here, it would stop the whole screen from being drawn.
            self.app.post_message(Failed(error))
            strips = [self.strip([("This could not be drawn.", "bad")], width)][:height]
        return strips + [self.strip([], width)] * (height - len(strips))


# A few lines of styled text.


class Bar(Canvas):
    """One line, with a part at each edge."""

    DEFAULT_CSS = "Bar { height: 1; }"

    def __init__(self, left: Line | None = None, id: str | None = None) -> None:
        super().__init__(id)
        self._parts: tuple[Line, Line] = (left or [], [])

    def set(self, left: Line, right: Line | None = None) -> None:
        if (parts := (left, right or [])) != self._parts:
            self._parts = parts
            self.repaint()

    def draw(self, width: int, height: int) -> list[Line]:
        return [spread(*self._parts, width)]


class Caption(Canvas):
    DEFAULT_CSS = "Caption { height: auto; }"

    def __init__(self, line: Line | None = None, id: str | None = None) -> None:
        super().__init__(id)
        self._lines = [line] if line else []

    def set(self, *lines: Line) -> None:
        if (new := [line for line in lines if line]) != self._lines:
            height, self._lines = len(self.draw(self._extent[0], 0)), new
            self.repaint()
            if len(self.draw(self._extent[0], 0)) != height or not self._extent[0]:
                self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.draw(width, 0))

    def draw(self, width: int, height: int) -> list[Line]:
        return [piece for line in self._lines for piece in wrap(line, width)]
