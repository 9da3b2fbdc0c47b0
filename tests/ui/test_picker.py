"""Finding a session in the list that the app opens on."""

import os
from pathlib import Path

from lcm_tui.engine import steering
from lcm_tui.engine.replay import Replay
from lcm_tui.store import catalog
from lcm_tui.store.processes import announce
from lcm_tui.transcripts import samples
from lcm_tui.ui.app import Navigator
from tests.support.app import NARROW, using, viewing
from tests.support.sessions import session_with, turns
from tests.support.transcripts import ClaudeLog, imported, lines, text


def on_disk(name, day, *texts):
    log = ClaudeLog()
    for number, said in enumerate(texts):
        log.part(f"m{number}", text(said)) if number % 2 else log.user(said)
    path = Path.home() / ".claude" / "projects" / "-shop" / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lines([record | {"timestamp": f"2024-03-{day:02}T12:00:00Z"} for record in log]))
    return path


async def test_sessions_are_listed_by_their_last_message_with_a_preview(store):
    on_disk("new", 20, "Count the pears", "Nine.", "And the plums?")
    imported(store, on_disk("old", 10, "Count the apples"))
    async with using(store, Navigator.pick, NARROW) as person:
        listed = person.sees("Choices")
        assert listed.index("20 Mar Claude Code Count the pears shop") < listed.index("10 Mar Claude Code Count the ap")
        assert listed.count("Count the apples") == 1 and "Last typed: And the plums?" in person.sees("Peek")
    assert len(catalog.sessions(store)) == 1


async def test_an_exact_title_comes_first_and_a_worktree_goes_by_its_repository(store):
    on_disk("new", 20, "Count the pears in the other shop")
    path = on_disk("old", 10, "Count the pears")
    path.write_bytes(path.read_bytes().replace(b"/srv/shop", b"/srv/orchard/.worktrees/1"))
    async with using(store, Navigator.pick, NARROW) as person:
        await person.type("count the pears")
        first, second = (row for row in person.screen.list.rows if hasattr(row, "project"))
        assert (first.title, first.project, second.project) == ("Count the pears", "orchard", "shop")


async def test_what_was_said_is_found_without_importing_and_opens_at_that_message(store):
    on_disk("a", 20, "Count the pears", "A Zebra ate the ladder.", "Oh.", "Yes.")
    on_disk("b", 10, "Count the apples", "No zebra here.")
    imported(store, on_disk("c", 5, "Count the plums", "The ladder is with the zebra."))
    async with using(store, Navigator.pick, NARROW) as person:
        await person.type("zebra ladder shop")
        listed = person.sees("Choices")
        assert "A Zebra ate the ladder." in listed and "plums" in listed and "apples" not in listed
        assert len(catalog.sessions(store)) == 1
        await person.press("enter")
        assert (person.screen.state.info.title, person.scene.selection.position) == ("Count the pears", 2)
        assert "A Zebra ate the ladder." in person.sees("#chat")


async def test_replays_and_forks_fold_under_their_source_and_leave_no_clutter(store):
    _, source = imported(store, on_disk("a", 20, "Count the pears", "Nine."))
    for strategy in ("lcm", "flat"):
        Replay.start(source, strategy=strategy).run()
    steering.fork(source)
    steering.pin(steering.fork(source), source.entry(1))
    Replay.start(imported(store, samples.demo_path())[1]).advance()
    async with using(store, Navigator.pick) as person:
        assert "▸3 Count the pears" in person.sees("Choices") and "1 session " in person.sees()
        await person.press("down", "down", "down", "tab")
        assert all(each in person.sees() for each in ("↳ fork", "↳ replay under lcm", "↳ replay under flat"))
        await person.press("down", "tab")
        assert "↳" not in person.sees() and person.screen.list.current.info.id == source.id


async def test_a_change_to_a_transcript_that_is_given_up_leaves_no_fork(store):
    session = session_with(store, turns(8), "recorded")
    async with viewing(session) as person:
        for keys in (["escape"], ["enter", "escape"]):
            await person.press("C")
            await person.until_seeing("Compact the oldest messages")
            await person.press(*keys)
            await person.until(lambda: len(catalog.sessions(store)) == 1)
            assert person.screen.state.info.id == session.id


async def test_a_running_agent_comes_first(store):
    running = session_with(store, turns(1))
    session_with(store, turns(2))
    withdraw = announce(running.ledger)
    async with using(store, Navigator.pick) as person:
        assert person.sees("Choices").startswith("Running now")
        await person.press("enter")
        assert person.screen.state.info.id == running.id
    withdraw()


async def test_a_folder_of_logs_that_cannot_be_read_is_named(store, monkeypatch):
    locked, scandir = on_disk("a", 20, "Count the pears").parent, os.scandir

    def refusing(path):  # Permissions would not stop root.
        if Path(path) == locked:
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    async with using(store, Navigator.pick) as person:
        await person.until_seeing("Permission denied")
        assert locked.name in person.sees() and "0 sessions" in person.sees()
