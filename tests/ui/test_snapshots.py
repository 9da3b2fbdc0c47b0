"""The main views, as text with a map of its colours. After a change in looks: UPDATE_SNAPSHOTS=1 pytest this file."""

import os
import string
import time
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.support.app import viewing
from tests.support.story import recorded_story

FOLDER = Path(__file__).parent / "snapshots"
VIEWS = {
    "opening": ((120, 40), []),
    "graph_light": ((120, 30), ["T", "2", "enter", "Z"]),
    "finding_narrow": ((80, 24), ["enter", "$"]),
    "moment": ((120, 30), ["g"]),
    "conversation_narrow": ((80, 24), ["1", "[", "right"]),
}


@pytest.fixture(autouse=True)
def same_everywhere(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("NO_COLOR", raising=False)
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def snapshot(screen):
    """Under the text, each cell is a letter that stands for its style."""
    strips, letters = screen._compositor.render_strips(), {}

    def letter(segment):
        style = segment.style
        ink = style.color.triplet.hex + " bold" * bool(style.bold) if segment.text.strip() and style.color else "blank"
        name = f"{ink} on {style.bgcolor.triplet.hex}"
        return letters.setdefault(name, (" " + string.ascii_letters + string.digits + string.punctuation)[len(letters)])

    colours = ["".join(letter(segment) * cell_len(segment.text) for segment in strip) for strip in strips]
    legend = [f"{sign} {name}" for name, sign in letters.items()]
    return "".join(f"{line.rstrip()}\n" for line in [*(strip.text for strip in strips), "", *colours, "", *legend])


@pytest.mark.parametrize("name", VIEWS)
async def test_a_view_looks_as_it_did(store, name):
    size, keys = VIEWS[name]
    async with viewing(recorded_story(store), size) as person:
        await person.until(lambda: person.scene.overview.review)
        await person.press(*keys)
        await person.until_still()
        found, path = snapshot(person.screen), FOLDER / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(found, "utf-8")
    assert found == path.read_text("utf-8")
