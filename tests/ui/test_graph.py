import threading

import pytest
from rich.cells import cell_len

from lcm_tui.core.events import Entry
from lcm_tui.engine import steering
from lcm_tui.engine.recorded import record_compaction
from lcm_tui.engine.summarize.offline import OfflineSummarizer
from lcm_tui.present.turns import turns_of
from lcm_tui.ui.graph.boxes import Box, Nodes
from lcm_tui.ui.graph.layout import Focus, lay_out
from lcm_tui.ui.look.lines import plain
from tests.support.app import viewing
from tests.support.sessions import human, reply, session_with, turns
from tests.support.story import recorded_story


def nodes_of(session):
    return Nodes(session.view(), turns_of(session.ledger))


def drawn(nodes, focus, width=110, height=20):
    return [plain(line) for line in lay_out(nodes, focus, {}, width, height).lines()]


def rolling(store, depth):
    session = session_with(store, [], "recorded")
    with store.transaction():
        for number in range(depth):
            session.append(human(f"請求 number {number} asks for one more thing"))
            session.append(reply("Done."))
            record_compaction(session, 2 * number + 2, f"Summary {number}")
    return session


@pytest.mark.parametrize("size", [(30, 3), (56, 8), (78, 14), (116, 21), (178, 45)])
def test_whatever_is_selected_is_drawn_and_nothing_overflows(store, session, size):
    for nodes in (nodes_of(session), nodes_of(rolling(store, 7))):
        for position in range(1, nodes.view.position + 1, max(3, nodes.view.position // 6)):
            for level, node in enumerate(nodes.path(position)):
                sheet = lay_out(nodes, Focus(position, level), {}, *size)
                assert all(cell_len(plain(line)) <= size[0] for line in sheet.lines())
                if size[1] >= 8:
                    lit = [plain(line) for line in sheet.lines() if any("on cursor" in words for _, words in line)]
                    assert lit and (isinstance(node, Box) or f"#{node.first} " in lit[0])


def test_a_deep_graph_folds_around_the_selection_and_says_what_is_hidden(store):
    nodes = nodes_of(rolling(store, 300))
    assert "297 levels folded" in "\n".join(drawn(nodes, Focus(1)))
    middle = "\n".join(drawn(nodes, Focus(1, 150)))
    assert "#1–300 " in middle and "with 148 levels above it" in middle and "#1–600" not in middle


def test_a_long_run_of_turns_counts_those_that_it_leaves_out(store):
    nodes = nodes_of(session_with(store, [human(f"Turn {number}") for number in range(1, 8001)], "recorded"))
    text = "\n".join(drawn(nodes, Focus(500, 1), height=12))
    assert all(part in text for part in ("490 earlier turns", "Turn 491", "Turn 500", "524 later turns"))
    assert "5 later #3073–8000" in text


async def test_arrows_and_the_mouse_walk_the_graph(store):
    session = recorded_story(store)
    [summary] = session.view().summaries
    async with viewing(session) as person:
        await person.until_seeing("⚠ 1 possibly lost", "#dag")
        assert all(text in person.sees("#dag") for text in ("Stop the checkout", "#1–12", "add a test for"))
        await person.press("2", "down")
        assert person.scene.selection == summary and "A test covers an order" in person.sees("#detail")
        visited = []
        for key in ("right", "down", "down", "left", "up", "right"):
            await person.press(key)
            visited.append(getattr(person.scene.selection, "position", "summary"))
        assert visited == [1, 7, 13, 13, "summary", 1] and person.screen.state.is_at_newest
        await person.click_on("add a test for", "#dag")
        assert isinstance(person.scene.selection, Entry) and person.scene.selection.position == 7
        await person.press("shift+left")
        assert not person.screen.state.is_at_newest


async def test_a_compaction_is_seen_as_a_span_and_then_as_a_new_node(store, monkeypatch):
    may_finish, write = threading.Event(), OfflineSummarizer.write
    monkeypatch.setattr(OfflineSummarizer, "write", lambda *given: may_finish.wait(60) and write(*given))
    session = session_with(store, turns(6), window=16_000)
    async with viewing(session) as person:
        await person.pilot.press("c")
        await person.until_seeing("Being summarized", "#dag")
        may_finish.set()
        await person.until_seeing("new in the prompt", "#dag")
        assert "Being summarized" not in person.sees("#dag")
    assert steering.undo(session).changed


async def test_the_overview_marks_the_levels_that_it_has_no_room_for(store):
    async with viewing(rolling(store, 9)) as person:
        assert "level 9" in person.sees("Icicle") and "levels 1–8" in person.sees("Icicle")
